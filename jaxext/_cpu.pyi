gather: object
scatter: object

def isa() -> str: ...
