#include "csrc/cpu/at_once.h"

#include "csrc/core/subnormals.h"
#include "csrc/core/validate.h"
#include "csrc/cpu/gather/few_rows.h"
#include "csrc/cpu/scatter/few_terms.h"
#include "csrc/cpu/tuning.h"

namespace jaxext::cpu {

bool DoAtOnce(const GatherArgs& args) {
  if (!Validate(args).ok() || BytesMoved(args) >= kSerialBytes) return false;
  if (ExtentsOf(args).result.bytes == 0) return true;
  if (ChooseGatherPath(args) != GatherPath::kFewRows) return false;
  GatherFewRows(args, 0, Rows(args.shape));
  return true;
}

bool DoAtOnce(const ScatterArgs& args) {
  if (!Validate(args).ok() || BytesMoved(args) >= kSerialBytes) return false;
  if (ExtentsOf(args).result.bytes == 0) return true;
  if (!HasFewTerms(args)) return false;
  const KeepSubnormals mode;
  CombineFewTerms(args, 0, Rows(args.shape));
  return true;
}

}  // namespace jaxext::cpu
