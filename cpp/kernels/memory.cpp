#include "kernels/memory.h"

#include "core/kernel.h"
#include "core/transpose.h"
#include "kernels/copy_row.h"

namespace fastcls {
namespace {

// With a constant step, the compiler turns each of these loops into loads, shuffles and stores.
template <class Bits>
void copy_rows(const Tile tile, auto to_step, auto from_step) {
  for (Index r = 0; r < tile.rows.size; ++r) {
    Bits* to = tile.row<Bits>(0, r);
    const Bits* from = tile.row<Bits>(1, r);
#pragma omp simd
    for (Index c = 0; c < tile.cols.size; ++c) to[c * to_step] = from[c * from_step];
  }
}

// The same where a few rows, `count` of them, take turns in the output.
template <class Bits, Index count>
void interleave_rows(const Tile tile) {
  Bits* to = tile.row<Bits>(0, 0);
#pragma omp simd
  for (Index c = 0; c < tile.cols.size; ++c) {
    for (Index r = 0; r < count; ++r) to[c * count + r] = tile.row<Bits>(1, r)[c];
  }
}

// Fills dense rows with one short row, by copying what is filled already onto its end.
template <class Bits>
void repeat_row(const Tile& tile) {
  Bits* to = tile.row<Bits>(0, 0);
  const Index size = tile.rows.size * tile.cols.size;
  std::copy_n(tile.row<Bits>(1, 0), tile.cols.size, to);
  for (Index filled = tile.cols.size; filled < size; filled *= 2)
    std::copy_n(to, std::min(filled, size - filled), to + filled);
}

template <class T>
void transpose_tile(Matrix<const T> from, Matrix<T> to) {
  // Rows that lie a multiple of this apart compete for one set of the level-1 cache. A few rows of
  // the output are then finished at a time, so that no line is evicted half written.
  constexpr Index kAliasing = 2048 / sizeof(T);
  if (to.stride % kAliasing != 0 || from.stride % kAliasing == 0) return transpose(from, to);
  for (Index band = 0; band * kLanes<T> < from.cols; ++band) {
    const Range own = block_of(from.cols, kLanes<T>, band);
    transpose(from.columns(own), to.slice(own));
  }
}

template <class Bits>
void copy_tile(const Tile& given) {
  constexpr Index kItem = sizeof(Bits);
  constexpr Index kFewest = 5;  // rows and columns for which a square of vectors pays
  const bool dense = given.cols.steps[0] == kItem && given.rows.steps[0] == given.cols.size * kItem;
  if (dense && given.cols.steps[1] == kItem && given.rows.steps[1] == 0 && given.rows.size > 16)
    return repeat_row<Bits>(given);
  // Loops spend their time starting on very short rows, so they go down the columns instead.
  const bool down = given.cols.size < 8 && given.rows.size > given.cols.size;
  const Tile tile = down ? Tile{given.starts, given.rows, given.cols} : given;
  const Index to_step = tile.cols.steps[0] / kItem, from_step = tile.cols.steps[1] / kItem;
  if constexpr (kItem >= 4) {
    using T = std::conditional_t<kItem == 4, float, double>;
    const Walk::Axis &cols = given.cols, &rows = given.rows;
    if (cols.steps[0] == kItem && cols.steps[1] == kItem && cols.size > 2) {
      for (Index r = 0; r < rows.size; ++r)
        copy_row(given.row<T>(1, r), cols.size, given.row<T>(0, r));
      return;
    }
    if (cols.steps[0] == kItem && cols.steps[1] == 0 && !down && rows.size > 1) {
      for (Index r = 0; r < rows.size; ++r) {
        const Vec<T> value(*given.row<T>(1, r));
        write_row(given.row<T>(0, r), cols.size, [value](auto /*at*/) { return value; });
      }
      return;
    }
    if (cols.steps[0] == kItem && rows.steps[1] == kItem && cols.size >= kFewest &&
        rows.size >= kFewest) {
      return transpose_tile<T>({given.row<T>(1, 0), cols.size, rows.size, cols.steps[1] / kItem},
                               {given.row<T>(0, 0), rows.size, cols.size, rows.steps[0] / kItem});
    }
    if (from_step == 1 && tile.rows.steps[0] == kItem && to_step == tile.rows.size) {
      if (to_step == 2) return interleave_rows<Bits, 2>(tile);
      if (to_step == 3) return interleave_rows<Bits, 3>(tile);
      if (to_step == 4) return interleave_rows<Bits, 4>(tile);
    }
  }
  if (to_step != 1) return copy_rows<Bits>(tile, to_step, from_step);
  with_constant<-1, 0, 1, 2, 3, 4>(from_step, [&](auto step) {
    copy_rows<Bits>(tile, std::integral_constant<Index, 1>{}, step);
  });
}

void compute(const Copy& job) {
  constexpr Index kSide = 64;  // a square tile of both arrays stays in the level-1 cache
  const Walk::Axis &cols = job.walk.axes[0], &rows = job.walk.axes[1];
  const bool strided = std::abs(cols.steps[1]) > job.item_bytes;
  const bool transposed = strided && rows.steps[1] == job.item_bytes;
  const Index width = transposed ? Tile::kSize / std::min(kSide, rows.size) : Tile::kSize;
  with_bits(job.item_bytes, [&]<class Bits>(Bits) {
    for_tiles(job.walk, strided || cols.size < 8 ? 0.2 : 0.02 * sizeof(Bits), width,
              copy_tile<Bits>);
  });
}

// Any byte but 0 is true, which `bool` does not allow for.
enum class Truth : std::uint8_t {};

template <class To, class From>
FASTCLS_INLINE To converted(From x) {
  if constexpr (std::is_same_v<From, Truth>) {
    return static_cast<To>(x != Truth{});
  } else if constexpr (std::is_same_v<To, Truth>) {
    return static_cast<To>(x != 0);
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr bool kViaInt32 = sizeof(To) == 2 || (sizeof(To) < 8 && std::is_signed_v<To>);
    using Via = std::conditional_t<kViaInt32, std::int32_t, std::int64_t>;
    constexpr From kLimit = kViaInt32 ? 0x1p31 : 0x1p63;
    return static_cast<To>(static_cast<Via>(std::abs(x) < kLimit ? x : -kLimit));
  } else {
    return static_cast<To>(x);
  }
}

template <class To, class From>
void cast_range(const Cast& job, Range range) {
  const auto* from = static_cast<const From*>(job.from);
  auto* to = static_cast<To*>(job.to);
#pragma omp simd
  for (Index i = range.begin; i < range.end; ++i) to[i] = converted<To>(from[i]);
}

// Calls body(T{}), where an integer T is unsigned.
template <class Body>
void with_type(Cast::Type type, const Body& body) {
  if (type.kind == 'b') return body(Truth{});
  if (type.kind == 'f') return type.bytes == 4 ? body(float{}) : body(double{});
  with_bits(type.bytes, body);
}

void compute(const Cast& job) {
  void (*cast)(const Cast&, Range) = nullptr;
  with_type(job.from_type, [&]<class From>(From) {
    with_type(job.to_type, [&]<class To>(To) {
      cast = cast_range<To, From>;
      if constexpr (std::is_integral_v<From>) {
        if (job.from_type.kind == 'i') cast = cast_range<To, std::make_signed_t<From>>;
      } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        if (job.to_type.kind == 'i') cast = cast_range<std::make_signed_t<To>, From>;
      }
    });
  });
  const auto bytes = static_cast<double>(job.from_type.bytes + job.to_type.bytes);
  parallel_for(job.size, 0.01 * bytes, [&](Range range) { cast(job, range); });
}

}  // namespace

FASTCLS_KERNEL(Copy)
FASTCLS_KERNEL(Cast)

}  // namespace fastcls
