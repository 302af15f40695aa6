"""Finds faults in a program that XLA has compiled for an H100."""

import re

from gpu_model.h100 import Compiled


def overlap(a, b):
    begin, end = max(a.offset, b.offset), min(a.offset + a.size, b.offset + b.size)
    return a.allocation == b.allocation and begin < end


class Program(Compiled):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        # The line of each of our calls, by the name of its instruction.
        self.calls = {
            match[1]: match[0]
            for match in re.finditer(r'%(\S+) = .*custom_call_target="jaxext_cuda_.*', self.text)
        }

    def hazards(self):
        """Each way in which one of our calls could be given a result that lies on an input."""
        places, readers = self.places(), self.readers()
        found = []
        for call, line in self.calls.items():
            outputs = {name: at for name, at in places.items() if name.split("{")[0] == call}
            if not outputs:  # XLA works out its pointers as it runs.
                found.append(f"{call} is inside a fusion")
                continue
            inputs = readers[call]
            assert len(inputs) == re.search(r"custom-call\((.*?)\)", line)[1].count("%")
            for output, written in outputs.items():
                for number, name in inputs.items():
                    is_update = "_scatter_" in line or "_add_windows_" in line
                    in_place = is_update and number == 2 and written == places[name]
                    if overlap(written, places[name]) and not in_place:
                        found.append(f"{output} overlaps its input {number}")
        return found

    def copies_of(self, shape):
        """The instructions that copy a whole array of this shape, fused or not."""
        sizes = ",".join(map(str, shape))
        return re.findall(rf"%(\S+) = \(?\w+\[{sizes}\]\S* .*?\bcopy(?:-start)?\(", self.text)
