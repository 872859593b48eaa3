// Pooling has one channel in each lane, so that a window costs the same wherever it lies. Images of
// one channel are first transposed, several at a time, to become the channels of one image.
#include "kernels/pooling.h"

#include <cmath>

#include "core/kernel.h"
#include "core/strips.h"
#include "kernels/extremes.h"
#include "kernels/window_table.h"

namespace fastcls {
namespace {

// The reductions. `start` and `add` take a window's taps in order, each with its position.

template <class T>
struct Sum {
  static constexpr bool kLocates = false, kDivides = true;
  Vec<T> value;

  FASTCLS_INLINE void start(Vec<T> x, Index /*position*/) { value = x; }
  FASTCLS_INLINE void add(Vec<T> x, Index /*position*/) { value += x; }
};

template <class T>
struct Maximum {
  static constexpr bool kLocates = false, kDivides = false;
  Vec<T> value;

  FASTCLS_INLINE void start(Vec<T> x, Index /*position*/) { value = x; }
  FASTCLS_INLINE void add(Vec<T> x, Index /*position*/) { value = Greater<T>{}(value, x); }
};

template <class T>
struct LocatedMaximum {
  static constexpr bool kLocates = true, kDivides = false;
  Vec<T> value, where;  // positions travel as the bits of a T, to be selected and transposed

  FASTCLS_INLINE void start(Vec<T> x, Index position) {
    value = x;
    where = bits(position);
  }
  FASTCLS_INLINE void add(Vec<T> x, Index position) {
    const auto wins = (x > value) | isnan(x);
    value = select(wins, x, value);
    where = select(wins, bits(position), where);
  }

 private:
  FASTCLS_INLINE static Vec<T> bits(Index position) {
    return xsimd::bitwise_cast<T>(Vec<Position<T>>(static_cast<Position<T>>(position)));
  }
};

// The arguments of either job.
template <class T>
struct Pooling {
  Windows windows;
  const T* x;
  T* y;
  Positions<std::uint8_t, Index> positions;
  Divisor divisor;
};

// Some rows of windows in one image whose channels are adjacent.
template <class T>
struct Band {
  Range rows;
  Index channels;
  const T* x;  // the image from `first_row` on
  Index first_row;
  T* y;
  T* where;  // laid out like y, with room for one more vector
};

// The taps of one window: the first, and the steps to the others in memory and in position.
template <class T>
struct Taps {
  const T* x;
  Index row_step, col_step;
  Index row_positions, col_positions;
};

// Reduces kVectors adjacent vectors of channels at once, so that their chains overlap.
template <class Reduction, int kVectors, class T>
FASTCLS_INLINE auto reduce_window(const Taps<T>& taps, auto rows, auto cols, auto at) {
  std::array<Reduction, kVectors> results;
  const auto visit = [&](Index row, Index col, auto use) {
    const T* x = taps.x + row * taps.row_step + col * taps.col_step;
    const Index position = row * taps.row_positions + col * taps.col_positions;
    unroll<kVectors>([&](auto i) { use(results[i], at.load(x + i * kLanes<T>), position); });
  };
  const auto add = [](Reduction& result, Vec<T> x, Index position) { result.add(x, position); };
  visit(0, 0, [](Reduction& result, Vec<T> x, Index position) { result.start(x, position); });
  if constexpr (!std::is_integral_v<decltype(rows)>) {
    unroll<rows * cols - 1>([&](auto i) { visit((i + 1) / cols, (i + 1) % cols, add); });
  } else if (!Reduction::kDivides || rows * cols <= 256) {
    for (Index row = 0, col = 1; row < rows; ++row, col = 0) {
      for (; col < cols; ++col) visit(row, col, add);
    }
  } else {  // a long sum would drift, so it moves to float64 after every kChain taps
    constexpr Index kChain = 64;
    std::array<double, kVectors * kLanes<T>> totals{};
    std::array<T, kVectors * kLanes<T>> lanes;
    const auto flush = [&] {
      unroll<kVectors>([&](auto i) {
        std::exchange(results[i].value, Vec<T>(0)).store_unaligned(&lanes[i * kLanes<T>]);
      });
      for (std::size_t i = 0; i < lanes.size(); ++i) totals[i] += lanes[i];
    };
    for (Index row = 0, col = 1, added = 0; row < rows; ++row, col = 0) {
      for (; col < cols; ++col) {
        visit(row, col, add);
        if (++added % kChain == 0) flush();
      }
    }
    flush();
    std::ranges::copy(totals, lanes.begin());
    unroll<kVectors>([&](auto i) { results[i].value = Whole<T>{i * kLanes<T>}.load(&lanes[0]); });
  }
  return results;
}

// Reduces windows `cols` of one row, which all have these numbers of taps: integers, or constants
// to unroll the loops.
template <class Reduction, class T>
[[gnu::noinline, gnu::flatten]] void reduce_run(const Pooling<T>& job, const WindowTable& table,
                                                const Band<T> band, Index row, Range cols,
                                                auto row_taps, auto col_taps) {
  const WindowAxis down = job.windows.rows, across = job.windows.cols;
  const Index channels = band.channels, line = across.size * channels;
  const Window top = table.rows()[row], *lefts = table.cols();
  const Divisor divisor = job.divisor;
  const bool by_pixel = job.positions.pixels != nullptr;
  const Index end = band.rows.size() * across.count * channels;
  const T* x = band.x + (top.first - band.first_row) * line;
  Taps<T> taps{x, down.dilation * line, across.dilation * channels,
               by_pixel ? down.dilation * across.size : across.most_taps(),
               by_pixel ? across.dilation : 1};
  const Index corner = by_pixel ? top.first * across.size : 0, per_column = by_pixel ? 1 : 0;
  const Index start = ((row - band.rows.begin) * across.count + cols.begin) * channels;
  const auto for_windows = [&](const auto& body) {
    for (Index col = cols.begin, out = start; col < cols.end; ++col, out += channels) {
      taps.x = x + lefts[col].first * channels;
      body(lefts[col], out);
    }
  };
  const auto reduce = [&](const Window& left, Index out, auto vectors, auto at) {
    const auto results = reduce_window<Reduction, vectors>(taps, row_taps, col_taps, at);
    const auto position = static_cast<Position<T>>(corner + per_column * left.first);
    unroll<vectors>([&](auto i) {
      const Index first = out + i * kLanes<T>;
      const Whole<T> whole{at.index};
      Vec<T> value = results[i].value;
      if constexpr (Reduction::kDivides) value /= divisor.of<T>(top, left);
      if constexpr (Reduction::kLocates) {
        const auto where = xsimd::bitwise_cast<Position<T>>(results[i].where) + position;
        whole.store(band.where + first, xsimd::bitwise_cast<T>(where));
      }
      if (std::is_same_v<decltype(at), Whole<T>> || first + at.index + kLanes<T> <= end)
          [[likely]] {
        whole.store(band.y + first, value);
      } else {
        at.store(band.y + first, value);
      }
    });
  };
  // The last channels go first. A whole store is quicker than a partial one, and what it writes in
  // excess is then overwritten.
  constexpr std::integral_constant<int, 1> kOne;
  const Index whole = channels - channels % kLanes<T>;
  if (whole < channels) {
    const Partial<T> rest{whole, channels - whole};
    for_windows([&](const Window& left, Index out) { reduce(left, out, kOne, rest); });
  }
  if (whole == 0) return;
  for_windows([&](const Window& left, Index out) {
    Index channel = 0;
    if constexpr (std::is_integral_v<decltype(row_taps)>) {
      for (; channel + 4 * kLanes<T> <= whole; channel += 4 * kLanes<T>)
        reduce(left, out, std::integral_constant<int, 4>{}, Whole<T>{channel});
    }
    for (; channel < whole; channel += kLanes<T>) reduce(left, out, kOne, Whole<T>{channel});
  });
}

template <class Reduction, class T>
void reduce_band(const Pooling<T>& job, const WindowTable& table, const Band<T>& band,
                 std::span<const Range> runs) {
  constexpr std::integral_constant<int, 1> kOne;
  constexpr std::integral_constant<int, 2> kTwo;
  constexpr std::integral_constant<int, 3> kThree;
  for (Index row = band.rows.begin; row < band.rows.end; ++row) {
    for (const Range& cols : runs) {
      const Index high = table.rows()[row].taps, wide = table.cols()[cols.begin].taps;
      const auto reduce = [&](auto row_taps, auto col_taps) {
        reduce_run<Reduction>(job, table, band, row, cols, row_taps, col_taps);
      };
      if (high == 2 && wide == 2) {
        reduce(kTwo, kTwo);
      } else if (high == 3 && wide == 3) {
        reduce(kThree, kThree);
      } else if (high == 1 && wide == 2) {
        reduce(kOne, kTwo);
      } else if (high > 0 && wide > 0) {
        // Large windows that overlap can take long, so they go a few at a time.
        const Index few = high * wide > 256 ? 16 : cols.size();
        for (Index col = cols.begin; col < cols.end; col += few) {
          if (high * wide > 256) check_interrupt();
          reduce_run<Reduction>(job, table, band, row, {col, std::min(cols.end, col + few)}, high,
                                wide);
        }
      } else {  // a dilated window can hold nothing but padding
        const Index out = (row - band.rows.begin) * job.windows.cols.count + cols.begin;
        fill(band.y + out * band.channels, cols.size() * band.channels, -kInfinity<T>);
        if constexpr (Reduction::kLocates) {
          fill(band.where + out * band.channels, cols.size() * band.channels,
               std::bit_cast<T>(Position<T>(job.positions.pixels ? -1 : 0)));
        }
      }
    }
  }
}

// Converts `count` positions to the job's type, as its outputs from `first` on.
template <class T>
void store_positions(const Pooling<T>& job, const T* where, Index first, Index count) {
  const auto store = [=]<class To>(To* __restrict to) {
    for (Index i = 0; i < count; ++i) to[i] = static_cast<To>(std::bit_cast<Position<T>>(where[i]));
  };
  job.positions.taps ? store(job.positions.taps + first) : store(job.positions.pixels + first);
}

// Reduces some rows of windows in some images of one channel.
template <class Reduction, class T>
void reduce_transposed(const Pooling<T>& job, const WindowTable& table, Range images, Range rows,
                       std::span<const Range> runs) {
  const Windows& windows = job.windows;
  Range read{windows.rows.size, 0};
  for (const Window& window : std::span(table.rows() + rows.begin, rows.size())) {
    read.begin = std::min(read.begin, window.first);
    read.end = std::max(
        {read.end, window.first + 1, window.first + (window.taps - 1) * windows.rows.dilation + 1});
  }
  const Index pixels = read.size() * windows.cols.size, count = rows.size() * windows.cols.count;
  const Index first = images.begin * windows.count() + rows.begin * windows.cols.count;
  const Index channels = round_up(images.size(), kLanes<T>);
  const Scratch<T> x(pixels, channels), y(count, channels), where(count + 1, channels);
  transpose<T>({job.x + images.begin * windows.pixels() + read.begin * windows.cols.size,
                images.size(), pixels, windows.pixels()},
               x.matrix());
  reduce_band<Reduction, T>(job, table,
                            {rows, channels, x.data(), read.begin, y.data(), where.data()}, runs);
  transpose<T>({y.data(), count, images.size(), channels},
               {job.y + first, images.size(), count, windows.count()});
  if constexpr (Reduction::kLocates) {
    transpose<T>({where.data(), count, images.size(), channels},
                 {y.data(), images.size(), count, count});
    if (count == windows.count())
      return store_positions(job, y.data(), first, images.size() * count);
    for (Index i = 0; i < images.size(); ++i)
      store_positions(job, y.data() + i * count, first + i * windows.count(), count);
  }
}

// For images of one channel that are one window each. The lanes run along the image.
template <class Reduction, class T>
void reduce_whole_images(const Pooling<T>& job) {
  const Index pixels = job.windows.pixels();
  const T divisor = job.divisor.template of<T>(job.windows.rows[0], job.windows.cols[0]);
  parallel_each(job.windows.images, 4 + vectors_in<T>(pixels),
                [&](Index image) __attribute__((flatten)) {
                  const T* x = job.x + image * pixels;
                  if constexpr (Reduction::kDivides) {
                    job.y[image] = reduce_add(sum_vectors<T>({0, pixels}, values_of(x))) / divisor;
                  } else {
                    xsimd::batch_bool<T> nan(false);
                    const T most = LongRow<T>{{}, pixels}
                                       .maximum([&](auto at) {
                                         nan = nan | isnan(at.load(x));
                                         return at.load(x);
                                       })
                                       .first();
                    job.y[image] = any(nan) ? std::numeric_limits<T>::quiet_NaN() : most;
                    if constexpr (Reduction::kLocates) {
                      Index i = 0;
                      if (any(nan)) {
                        for (i = pixels - 1; i > 0 && !std::isnan(x[i]);) --i;
                      } else {
                        // Backwards, so that the first match stays. An early exit would be
                        // mispredicted.
                        using Lanes = Vec<Position<T>>;
                        const Lanes lanes = lane_numbers<Position<T>>();
                        Lanes first(static_cast<Position<T>>(pixels));
                        for (Index start = pixels; start > 0;) {
                          start = std::max<Index>(0, start - kLanes<T>);
                          const auto matches =
                              xsimd::batch_bool_cast<Position<T>>(Whole<T>{start}.load(x) == most);
                          first = select(matches, lanes + static_cast<Position<T>>(start), first);
                        }
                        i = reduce_min(first);
                      }
                      const T where = std::bit_cast<T>(static_cast<Position<T>>(i));
                      store_positions(job, &where, image, 1);
                    }
                  }
                });
}

template <class Reduction, class T>
void pool(Pooling<T> job) {
  constexpr Index kBand = 16384;            // the elements that one task should read
  constexpr Index kMostTransposed = 65536;  // the pixels of one row of windows
  Windows& windows = job.windows;
  const bool planar = windows.channels == 1;
  if (planar && is_global(windows) &&
      windows.pixels() >= (Reduction::kDivides ? 4 : 4 * kLanes<T>)) {
    return reduce_whole_images<Reduction>(job);
  }
  // A long sequence becomes a column, which can be cut into bands.
  if (windows.rows.size == 1 && windows.rows.count == 1 && windows.cols.size > kBand / 4)
    std::swap(windows.rows, windows.cols);

  const WindowTable table(windows);
  const Scratch<Range> run_table(windows.cols.count);  // runs of windows of one width
  std::size_t run_count = 0;
  for (Index col = 0; col < windows.cols.count; ++col) {
    if (col == 0 || table.cols()[col].taps != table.cols()[col - 1].taps)
      run_table.data()[run_count++].begin = col;
    run_table.data()[run_count - 1].end = col + 1;
  }
  const std::span<const Range> runs(run_table.data(), run_count);

  const Index reach = (windows.rows.most_taps() - 1) * windows.rows.dilation + 1;
  const bool transposed =
      planar && windows.images > 1 && reach <= kMostTransposed / windows.cols.size;
  const Index together =
      transposed ? round_up(ceil_div(kBand / 8, windows.pixels()), kLanes<T>) : 1;
  const Index channels = together * windows.channels;
  const Index per_row = std::max(
      ceil_div(windows.rows.size, windows.rows.count) * windows.cols.size, windows.cols.count);
  const Index band_rows = std::clamp<Index>(kBand / (per_row * channels), 1, windows.rows.count);
  const Index bands = ceil_div(windows.rows.count, band_rows);
  const Index line = windows.cols.count * channels;
  const Nanoseconds cost = 30 + static_cast<double>(band_rows * windows.cols.count) *
                                    (2 + static_cast<double>(windows.most_taps())) *
                                    vectors_in<T>(channels);
  parallel_for(ceil_div(windows.images, together) * bands, cost, [&](Range tasks) {
    const Scratch<T> where(Reduction::kLocates && !transposed ? band_rows * line + kLanes<T> : 0);
    for (Index task = tasks.begin; task < tasks.end; ++task) {
      if (task % 64 == 63) check_interrupt();
      const Range images = block_of(windows.images, together, task / bands);
      const Range rows = block_of(windows.rows.count, band_rows, task % bands);
      if (transposed) {
        reduce_transposed<Reduction>(job, table, images, rows, runs);
        continue;
      }
      const T* x = job.x + images.begin * windows.pixels() * channels;
      const Index first = (images.begin * windows.rows.count + rows.begin) * line;
      reduce_band<Reduction, T>(job, table, {rows, channels, x, 0, job.y + first, where.data()},
                                runs);
      if constexpr (Reduction::kLocates)
        store_positions(job, where.data(), first, rows.size() * line);
    }
  });
}

template <class T>
void compute(const MaxPool<T>& job) {
  const Pooling<T> pooling{job.windows, job.x, job.y, job.positions, {}};
  job.positions.taps || job.positions.pixels ? pool<LocatedMaximum<T>>(pooling)
                                             : pool<Maximum<T>>(pooling);
}

template <class T>
void compute(const AvgPool<T>& job) {
  pool<Sum<T>>(Pooling<T>{job.windows, job.x, job.y, {}, job.divisor});
}

}  // namespace

FASTCLS_FLOAT_KERNEL(MaxPool)
FASTCLS_FLOAT_KERNEL(AvgPool)

}  // namespace fastcls
