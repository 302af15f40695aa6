// Entries in any order. Their products are the terms of a scatter, made a few at a time.
#include "csrc/cpu/order/add_loops.h"
#include "csrc/cpu/product/paths.h"
#include "csrc/cpu/product/weighted_rows.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

// For rows of one, two or four reals, where a pass for each step would take three times as long.
template <class T, bool kComplex, int kCount>
void AddNarrow(Runs& runs, const Terms terms, const PickedRows x, const Weights weights) {
  using Math = Arithmetic<T, kComplex, kCount>;
  constexpr int kBytes = kCount * sizeof(T);
  char* const open = runs.open;
  uint8_t* const counts = runs.counts;
  const uint32_t count_mask = runs.count_mask;
  for (int64_t i = 0; i < terms.count; ++i) {
    const uint64_t bin = terms.bins[i], entry = terms.rows[i];
    const char* weight = weights.data + entry * weights.stride;
    PrefetchNear(weight + kStreamAheadBytes, 1);
    const auto term = Math::Scale(weight, Math::Load(x.data + uint64_t{x.bins[entry]} * kBytes));
    AddTerm<Sum<T>, kBytes, 16>(runs, bin, open + bin * kBytes, counts, bin & count_mask,
                                reinterpret_cast<const char*>(&term), kBytes);
  }
}

// Null if there is no such loop.
auto ChooseAddNarrow(const SparseMatmulArgs& args) -> decltype(&AddNarrow<float, false, 1>) {
  const int64_t reals = RowBytes(args.shape, args.dtype) / ComponentBytes(args.dtype);
  if (reals > 4 || reals == 3 || args.shape.heads > 1 || IsHalf(args.dtype) ||
      args.weight_positions || !Takes("narrow_scatter", true))
    return nullptr;
  return WithArithmetic(args.dtype, HasComplexWeights(args), [&](auto zero, auto is_complex) {
    using T = decltype(zero);
    return reals == 1   ? Versions<&AddNarrow<T, false, 1>>::Baseline
           : reals == 2 ? Versions<&AddNarrow<T, is_complex, 2>>::Baseline
                        : Versions<&AddNarrow<T, is_complex, 4>>::Baseline;
  });
}

class Products : public TermSource {
 public:
  explicit Products(const SparseMatmulArgs& args)
      : TermSource(args.entries.stride), args_(args), add_narrow_(ChooseAddNarrow(args)) {}

 private:
  Terms Find(const ScatterArgs& scatter, int64_t first, int count, Range range,
             TermsBuffer& buffer) const override {
    const Entries& entries = args_.entries;
    uint32_t rows[kTermsAtOnce], cols[kTermsAtOnce];
    if (entries.stride == 1) {
      const Terms terms = TermSource::Find(scatter, first, count, range, buffer);
      if (terms.count == 0 || !ColsCanPad(args_)) return terms;
      if (ReadBins(entries.cols, 1, args_.shape.cols, {first, count}, cols)) return terms;
    }
    ReadEntries(args_, {first, count}, rows, cols);
    const Terms terms =
        FindTerms({rows, DType::kUint32}, 0, count, args_.shape.rows, range, buffer);
    return {terms.bins, terms.rows, terms.count};
  }

  void AddTo(Runs& runs, const Tile& tile, Terms terms, int64_t first,
             Staging& staging) const override {
    WeightedRows& products = ProductsOf(staging);
    first += tile.batch * args_.shape.m;
    if (add_narrow_ && terms.rows[terms.count - 1] < kTermsAtOnce) {
      const Positions all{first, static_cast<int>(terms.rows[terms.count - 1]) + 1};
      const auto [x, weights] = products.Pick(tile.batch, all, 0, runs.row_bytes);
      return add_narrow_(runs, terms, x, weights), runs.PassOn();
    }
    // Longer steps than stored terms take, because rows of x are prefetched only within a step.
    AddInSteps(runs, terms, EntriesAtOnce(runs.row_bytes), [&](int begin, int count) {
      const Positions block = terms.rows == EveryRow()
                                  ? Positions{first + begin, count}
                                  : Positions{first, count, terms.rows + begin};
      char* rows = staging.packed.Reserve(count * runs.row_bytes);
      products.Sum(tile.batch, block, EveryRow(), count, tile.first_byte, tile.result.bytes, rows);
      return rows;
    });
  }

  const char* RowsAt(const Tile& tile, int64_t first, int count, Staging& staging) const override {
    char* const rows = staging.packed.Reserve(count * tile.result.bytes);
    ProductsOf(staging).Sum(tile.batch, {tile.batch * args_.shape.m + first, count}, EveryRow(),
                            count, 0, tile.result.bytes, rows);
    return rows;
  }

  WeightedRows& ProductsOf(Staging& staging) const {
    if (!staging.own) staging.own = std::make_shared<WeightedRows>(args_);
    return *static_cast<WeightedRows*>(staging.own.get());
  }

  const SparseMatmulArgs args_;
  void (*const add_narrow_)(Runs&, Terms, PickedRows, Weights);
};

}  // namespace

Job ScatterProducts(const SparseMatmulArgs& args, int64_t threads) {
  const auto source = std::make_shared<Products>(args);
  return Keeping(source, JobOf(AsScatter(args), threads, *source));
}

}  // namespace jaxext::cpu
