#pragma once

#include "csrc/cpu/base/job.h"
#include "csrc/cpu/scatter/term_source.h"

namespace jaxext::cpu {

// `source` must outlive the job. If it computes its terms, `args.updates` is null.
Job JobOf(const ScatterArgs& args, int64_t threads, const TermSource& source = StoredTerms());

// The same, all on this thread, with no job to set up. It returns true.
bool DoWithoutJob(const ScatterArgs& args, const TermSource& source = StoredTerms());

// The paths that need no tiles. The first two are for rows of outer [first_row, end_row).
void CombineFewTerms(const ScatterArgs& args, int64_t first_row, int64_t end_row);
void SumFewHalves(const ScatterArgs& args, int64_t first_row, int64_t end_row);  // In place.
bool HasFewTerms(const ScatterArgs& args);  // Whether to take CombineFewTerms.
Job SetFromTheEnd(const ScatterArgs& args, int64_t threads);

}  // namespace jaxext::cpu
