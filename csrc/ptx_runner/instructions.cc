// The meaning of each instruction, after NVIDIA's PTX ISA. Floating-point operations that could
// change a result's bits, such as `fma` and `.ftz`, are left out so that they are errors.
#include <functional>
#include <limits>
#include <type_traits>

#include "csrc/core/half.h"
#include "csrc/ptx_runner/table.h"

namespace jaxext::ptx {
namespace {

using std::string;

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);

// The low bits of these depend on neither the width nor the sign of their type.
template <class Operator>
uint64_t Wrapping(uint64_t a, uint64_t b) {
  return Operator{}(a, b);
}
uint64_t MultiplyAdd(uint64_t a, uint64_t b, uint64_t c) { return a * b + c; }
uint64_t Negate(uint64_t a) { return -a; }
uint64_t Not(uint64_t a) { return ~a; }
uint64_t Select(uint64_t a, uint64_t b, uint64_t predicate) { return predicate & 1 ? a : b; }

template <class To, class From>
To Convert(From a) {
  return static_cast<To>(a);
}

template <class T, class Operator>
bool Compare(T a, T b) {
  return Operator{}(a, b);
}

template <class T>
uint64_t MultiplyWide(T a, T b) {
  return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
}

template <class T>
uint64_t MultiplyWideAdd(T a, T b, uint64_t c) {
  return MultiplyWide(a, b) + c;
}

template <class T>
T MultiplyHigh(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  return static_cast<T>(Wide{a} * b >> kBits<T>);
}

// A GPU does not trap on a zero divisor. Its result is unspecified.
template <class T, class Operator>
T Divide(T a, T b) {
  if (b == 0) return static_cast<T>(0xfdfdfdfdfdfdfdfd);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return Operator{}(__int128{a}, __int128{b});
  return Operator{}(a, b);
}

// Shifts beyond the width are clamped to it.
template <class T>
T ShiftLeft(T a, uint32_t count) {
  return count < kBits<T> ? static_cast<uint64_t>(a) << count : 0;
}
template <class T>
T ShiftRight(T a, uint32_t count) {
  return count < kBits<T> ? a >> count : std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0;
}

uint32_t CountBits(uint32_t a) { return __builtin_popcount(a); }
uint32_t LeadingZeros(uint32_t a) { return a ? __builtin_clz(a) : 32; }

uint32_t ReverseBits(uint32_t a) {
  uint32_t reversed = 0;
  for (int i = 0; i < 32; ++i) reversed |= (a >> i & 1) << (31 - i);
  return reversed;
}

// The place of the highest bit that is set, or the shift that would bring it to the top.
template <bool kShift>
uint32_t FindBit(uint32_t a) {
  return a == 0 ? ~0u : kShift ? LeadingZeros(a) : 31 - LeadingZeros(a);
}

// `length` bits from `first` on.
uint32_t ExtractBits(uint32_t a, uint8_t first, uint8_t length) {
  return ShiftRight(a, first) & (ShiftLeft(1u, length) - 1);
}

// Each digit of `picks` takes one of the eight bytes, or with its top bit that byte's sign.
uint32_t Permute(uint32_t low, uint32_t high, uint32_t picks) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, picks >>= 4) {
    const uint8_t byte = (picks & 4 ? high : low) >> 8 * (picks & 3);
    result |= (picks & 8 ? (byte >> 7) * 255u : byte) << 8 * i;
  }
  return result;
}

// `base`, with `length` bits from `first` on replaced by the low bits of `field`.
template <class T>
T InsertBits(T field, T base, uint8_t first, uint8_t length) {
  const T mask = ShiftLeft<T>(ShiftLeft<T>(1, length) - 1, first);
  return (base & ~mask) | (ShiftLeft(field, first) & mask);
}

template <class Half>
uint64_t Pack(Half low, Half high) {
  return uint64_t{high} << kBits<Half> | low;
}

template <class Half>
void Unpack(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  ForLanes(lanes, [&](int lane) {
    const uint64_t whole = warp.Operand(instruction, 2)[lane];
    warp.Operand(instruction, 0)[lane] = whole;
    warp.Operand(instruction, 1)[lane] = whole >> kBits<Half>;
  });
}

uint64_t WidenSingle(uint32_t a) { return BitCast<uint64_t>(double{BitCast<float>(a)}); }
uint32_t NarrowDouble(uint64_t a) { return Canonical(BitCast<double>(a)); }
uint32_t WidenHalf(uint16_t a) { return Canonical(Float16::Widen(a)); }
uint16_t NarrowToHalf(uint32_t a) {
  const float value = BitCast<float>(a);
  return value != value ? 0x7fff : Float16::Narrow(value);
}

template <Space kSpace, class T, int kCount, Access kAccess>
void Move(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  constexpr bool kLoads = kAccess == Access::kRead;
  const uint64_t* addresses = warp.Operand(instruction, kLoads ? kCount : 0);
  ForLanes(lanes, [&](int lane) {
    char* at = warp.memory->At<kSpace, kAccess, kCount * sizeof(T)>(
        addresses[lane] + instruction.offset, warp.first_thread + lane);
    for (int i = 0; i < kCount; ++i, at += sizeof(T)) {
      uint64_t& held = warp.Operand(instruction, kLoads ? i : 1 + i)[lane];
      T value = static_cast<T>(held);
      kLoads ? std::memcpy(&value, at, sizeof(T)) : std::memcpy(at, &value, sizeof(T));
      if (kLoads) held = value;
    }
  });
}

template <Space kSpace, class T, int kCount = 1>
[[gnu::cold]] void DefineMoves(Table& table, const string& space, const string& type) {
  const string suffix = space + (kCount > 1 ? ".v" + std::to_string(kCount) : "") + type + " ";
  const string values = kCount > 1 ? "{" + string(kCount, 'r') + "}" : "r";
  table["ld" + suffix + values + "[r]"] = &Move<kSpace, T, kCount, Access::kRead>;
  if constexpr (kSpace == Space::kGlobal) {  // Of memory that the kernel does not write.
    table["ld.global.nc" + suffix.substr(space.size()) + values + "[r]"] =
        &Move<kSpace, T, kCount, Access::kRead>;
  }
  if constexpr (kSpace != Space::kParameter) {
    table["st" + suffix + "[r]" + values] = &Move<kSpace, T, kCount, Access::kWrite>;
  }
  if constexpr (kCount < 4 && kCount * sizeof(T) < 16) {
    DefineMoves<kSpace, T, 2 * kCount>(table, space, type);
  }
}

template <class T>
struct Atomics {
  static T Add(T old, T value, T) { return old + value; }
  static T Raise(T old, T value, T) { return Max(old, value); }
  static T Lower(T old, T value, T) { return Min(old, value); }
  static T Or(T old, T value, T) { return old | value; }
  static T Exchange(T, T value, T) { return value; }

  template <Space kSpace>
  [[gnu::cold]] static void DefineIn(Table& table, const string& space) {
    const string bits = std::to_string(kBits<T>), atom = "atom" + space;
    const string type = (std::is_signed_v<T> ? ".s" : ".u") + bits;
    table[atom + ".max" + type + " r[r]r"] = &Update<kSpace, T, &Raise>;
    table[atom + ".min" + type + " r[r]r"] = &Update<kSpace, T, &Lower>;
    if constexpr (std::is_unsigned_v<T>) {
      table[atom + ".add" + type + " r[r]r"] = &Update<kSpace, T, &Add>;
      table[atom + ".or.b" + bits + " r[r]r"] = &Update<kSpace, T, &Or>;
      table[atom + ".exch.b" + bits + " r[r]r"] = &Update<kSpace, T, &Exchange>;
      table[atom + ".cas.b" + bits + " r[r]rr"] = &Update<kSpace, T, &SwapIfEqual>;
    }
  }
};

// What every type has.
template <class T>
[[gnu::cold]] void DefineCopies(Table& table, const string& type) {
  Define<&Convert<uint64_t, uint64_t>>(table, "mov" + type);
  Define<&Select>(table, "selp" + type);
  DefineMoves<Space::kParameter, T>(table, ".param", type);
  DefineMoves<Space::kGlobal, T>(table, ".global", type);
  DefineMoves<Space::kShared, T>(table, ".shared", type);
}

[[gnu::cold]] void DefineLogic(Table& table, const string& type) {
  Define<&Wrapping<std::bit_and<>>>(table, "and" + type);
  Define<&Wrapping<std::bit_or<>>>(table, "or" + type);
  Define<&Wrapping<std::bit_xor<>>>(table, "xor" + type);
  Define<&Not>(table, "not" + type);
}

template <class T>
[[gnu::cold]] void DefineEquality(Table& table, const string& type) {
  Define<&Compare<T, std::equal_to<>>>(table, "setp.eq" + type);
  Define<&Compare<T, std::not_equal_to<>>>(table, "setp.ne" + type);
}

template <class Visit>
[[gnu::cold]] void ForIntegers(Visit visit) {
  auto both_signs = [&](auto zero) {
    const string bits = std::to_string(kBits<decltype(zero)>);
    visit(zero, ".u" + bits);
    visit(std::make_signed_t<decltype(zero)>{}, ".s" + bits);
  };
  both_signs(uint8_t{}), both_signs(uint16_t{}), both_signs(uint32_t{}), both_signs(uint64_t{});
}

template <class T>
[[gnu::cold]] void DefineArithmetic(Table& table, const string& type) {
  Define<&Wrapping<std::plus<>>>(table, "add" + type);
  Define<&Wrapping<std::minus<>>>(table, "sub" + type);
  Define<&Wrapping<std::multiplies<>>>(table, "mul.lo" + type);
  Define<&MultiplyAdd>(table, "mad.lo" + type);
  Define<&MultiplyHigh<T>>(table, "mul.hi" + type);
  if (sizeof(T) < 8) Define<&MultiplyWide<T>>(table, "mul.wide" + type);
  if (sizeof(T) < 8) Define<&MultiplyWideAdd<T>>(table, "mad.wide" + type);
  if (std::is_signed_v<T>) Define<&Negate>(table, "neg" + type);
  Define<&Divide<T, std::divides<>>>(table, "div" + type);
  Define<&Divide<T, std::modulus<>>>(table, "rem" + type);
  Define<&Min<T>>(table, "min" + type);
  Define<&Max<T>>(table, "max" + type);
  Define<&ShiftRight<T>>(table, "shr" + type);
  DefineEquality<T>(table, type);
  Define<&Compare<T, std::less<>>>(table, "setp.lt" + type);
  Define<&Compare<T, std::less_equal<>>>(table, "setp.le" + type);
  Define<&Compare<T, std::greater<>>>(table, "setp.gt" + type);
  Define<&Compare<T, std::greater_equal<>>>(table, "setp.ge" + type);
}

// Without `.rn`, ptxas could contract them.
template <class Operator>
[[gnu::cold]] void DefineRounded(Table& table, const string& name) {
  Define<&InSingle<Operator>>(table, name + ".rn.f32");
  Define<&InDouble<Operator>>(table, name + ".rn.f64");
}

// A comparison with a `u` also holds if either side is NaN.
template <class Real, class Bits>
struct Reals {
  template <class Operator, bool kIfUnordered>
  static bool Holds(Bits a, Bits b) {
    const Real x = BitCast<Real>(a), y = BitCast<Real>(b);
    return x != x || y != y ? kIfUnordered : Operator{}(x, y);
  }
  struct Never {
    bool operator()(Real, Real) const { return false; }
  };
  struct Always {
    bool operator()(Real, Real) const { return true; }
  };

  // It saturates, and makes NaN 0.
  template <class Int>
  static Int Truncate(Bits a) {
    const Real x = BitCast<Real>(a), limit = -static_cast<Real>(std::numeric_limits<Int>::min());
    return x != x       ? 0
           : x >= limit ? std::numeric_limits<Int>::max()
                        : static_cast<Int>(Max(x, -limit));
  }
  template <class Int>
  static Bits Round(Int a) {
    return BitCast<Bits>(static_cast<Real>(a));
  }
  static Bits Negate(Bits a) { return BitCast<Bits>(-BitCast<Real>(a)); }

  template <class Operator>
  [[gnu::cold]] static void DefineComparison(Table& table, const string& name, const string& type) {
    Define<&Holds<Operator, false>>(table, "setp." + name + type);
    Define<&Holds<Operator, true>>(table, "setp." + name + "u" + type);
  }

  [[gnu::cold]] static void DefineAll(Table& table, const string& type) {
    DefineComparison<std::equal_to<>>(table, "eq", type);
    DefineComparison<std::not_equal_to<>>(table, "ne", type);
    DefineComparison<std::less<>>(table, "lt", type);
    DefineComparison<std::less_equal<>>(table, "le", type);
    DefineComparison<std::greater<>>(table, "gt", type);
    DefineComparison<std::greater_equal<>>(table, "ge", type);
    Define<&Holds<Always, false>>(table, "setp.num" + type);
    Define<&Holds<Never, true>>(table, "setp.nan" + type);
    Define<&Truncate<int32_t>>(table, "cvt.rzi.s32" + type);
    Define<&Truncate<int64_t>>(table, "cvt.rzi.s64" + type);
    Define<&Round<int32_t>>(table, "cvt.rn" + type + ".s32");
    Define<&Round<int64_t>>(table, "cvt.rn" + type + ".s64");
    Define<&Round<uint32_t>>(table, "cvt.rn" + type + ".u32");
    Define<&Round<uint16_t>>(table, "cvt.rn" + type + ".u16");
    Define<&Negate>(table, "neg" + type);
  }
};

[[gnu::cold]] Table MakeTable(Author author) {
  Table table;
  ForIntegers([&](auto zero, const string& type) {
    using T = decltype(zero);
    DefineCopies<T>(table, type);
    ForIntegers([&](auto from, const string& from_type) {
      Define<&Convert<T, decltype(from)>>(table, "cvt" + type + from_type);
    });
    if constexpr (sizeof(T) > 1) DefineArithmetic<T>(table, type);
    if constexpr (sizeof(T) > 2) {
      Atomics<T>::template DefineIn<Space::kGlobal>(table, ".global");
      Atomics<T>::template DefineIn<Space::kShared>(table, ".shared");
    }
    if constexpr (std::is_unsigned_v<T>) {
      const string untyped = ".b" + type.substr(2);
      DefineCopies<T>(table, untyped);
      DefineLogic(table, untyped);
      DefineEquality<T>(table, untyped);
      Define<&ShiftLeft<T>>(table, "shl" + untyped);
      Define<&ShiftRight<T>>(table, "shr" + untyped);
    }
  });
  Define<&Convert<uint64_t, uint64_t>>(table, "mov.pred");
  DefineLogic(table, ".pred");
  Define<&CountBits>(table, "popc.b32");
  Define<&LeadingZeros>(table, "clz.b32");
  Define<&ReverseBits>(table, "brev.b32");
  Define<&FindBit<false>>(table, "bfind.u32");
  Define<&FindBit<true>>(table, "bfind.shiftamt.u32");
  Define<&ExtractBits>(table, "bfe.u32");
  Define<&InsertBits<uint32_t>>(table, "bfi.b32");
  Define<&InsertBits<uint64_t>>(table, "bfi.b64");
  Define<&Permute>(table, "prmt.b32");
  Define<&Pack<uint16_t>>(table, "mov.b32", "r{rr}");
  Define<&Pack<uint32_t>>(table, "mov.b64", "r{rr}");
  table["mov.b32 {rr}r"] = &Unpack<uint16_t>;
  table["mov.b64 {rr}r"] = &Unpack<uint32_t>;
  Define<&Convert<uint64_t, uint64_t>>(table, "cvta.to.global.u64");

  DefineCopies<uint32_t>(table, ".f32");
  DefineCopies<uint64_t>(table, ".f64");
  DefineRounded<std::plus<>>(table, "add");
  DefineRounded<std::minus<>>(table, "sub");
  DefineRounded<std::multiplies<>>(table, "mul");
  Reals<float, uint32_t>::DefineAll(table, ".f32");
  Reals<double, uint64_t>::DefineAll(table, ".f64");
  Define<&NarrowDouble>(table, "cvt.rn.f32.f64");
  Define<&WidenSingle>(table, "cvt.f64.f32");
  Define<&WidenHalf>(table, "cvt.f32.f16");
  Define<&NarrowToHalf>(table, "cvt.rn.f16.f32");
  DefineWarpOperations(table);
  if (author == Author::kXla) DefineForXla(table);
  return table;
}

}  // namespace

const Table& TableOf(Author author) {
  static const Table ours = MakeTable(Author::kJaxext), xla = MakeTable(Author::kXla);
  return author == Author::kXla ? xla : ours;
}

}  // namespace jaxext::ptx
