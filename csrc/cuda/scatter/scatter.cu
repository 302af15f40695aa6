#include "csrc/cuda/scatter/paths.h"
#include "csrc/cuda/scatter/runs.h"
#include "csrc/cuda/scatter/unordered.h"

namespace jaxext::cuda {

ScatterChoice ChooseForStoredTerms(const ScatterArgs& args, const Plan& plan) {
  bool is_narrow = false;
  WithPacketsOf(args, [&](auto packets) { is_narrow = IsNarrow(packets); });
  return ChooseScatter(args, plan, is_narrow);
}

int64_t WorkspaceBytes(const ScatterArgs& args, const Plan& plan) {
  if (!ValidateIndexing(args.shape, args.indices).ok()) return 0;
  if (args.dtype < DType::kBool || args.dtype > DType::kComplex128) return 0;
  const auto [batch, outer, n, m, inner] = args.shape;
  return ScatterBytes<int64_t>(args.op, args.indices, plan.bins,
                               {ElementBytes(args.dtype), batch, m, outer * inner});
}

Status LaunchScatter(const ScatterArgs& args, void* workspace_data, int64_t workspace_bytes,
                     CUstream_st* native_stream, const Plan& plan) {
  if (Status status = Validate(args); !status.ok()) return status;
  const Shape& shape = args.shape;
  if (shape.m > kMaxUpdates) return Invalid("a CUDA scatter takes at most 2^31 - 1 indices");
  if (shape.n > kMaxBins) return Invalid("a CUDA scatter takes at most 2^32 - 2 bins");
  const int64_t needed = WorkspaceBytes(args, plan);
  const Status status =
      ValidateScratch(args, {workspace_data, workspace_bytes}, needed, plan, shape.batch * shape.m);
  if (!status.ok()) return status;
  if (WidestAccess(args.operand, args.updates, args.result) < ElementBytes(args.dtype))
    return Misaligned();
  Stream stream(native_stream);
  Workspace workspace(workspace_data, needed, stream);
  const ScatterChoice choice = ChooseForStoredTerms(args, plan);
  switch (choice.path) {
    case ScatterPath::kNoTerms:
      InitialiseResult(args, stream);
      break;
    case ScatterPath::kDistinct:
    case ScatterPath::kClaims:
      ScatterByClaims(args, choice, workspace, stream);
      break;
    case ScatterPath::kAtomics:
      ScatterByAtomics(args, stream);
      break;
    default:
      ScatterByRuns(args, plan, choice, workspace, stream);
  }
  return stream.status();
}

}  // namespace jaxext::cuda
