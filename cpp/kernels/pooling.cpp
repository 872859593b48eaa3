// Pooling has one channel in each lane, so that a window costs the same wherever it lies. Images of
// one channel are first transposed, several at a time, to become the channels of one image.
#include "kernels/pooling.h"

#include <cmath>

#include "core/kernel.h"
#include "core/strips.h"
#include "kernels/pooling_window.h"

namespace fastcls {
namespace {

// The arguments of either job.
template <class T>
struct Pooling {
  Windows windows;
  const T* x;
  T* y;
  Positions<std::uint8_t, Index> positions;
  Divisor divisor;
};

// The windows, and for each column the end of its run of windows of one width.
struct Runs : WindowTable {
  Scratch<Index> ends;

  explicit Runs(const Windows& windows) : WindowTable(windows), ends(windows.cols.count) {
    for (Index end = windows.cols.count, col = end; col-- > 0;) {
      if (cols()[col].taps != cols()[end - 1].taps) end = col + 1;
      ends.data()[col] = end;
    }
  }
};

// The windows of one task, whose outputs are adjacent: whole rows, or part of a sequence's one row.
struct Tile {
  Range rows, cols;

  Index size() const { return rows.size() * cols.size(); }
  Index first(const Windows& windows) const { return rows.begin * windows.cols.count + cols.begin; }
};

// A tile of one image whose channels are adjacent.
template <class T>
struct Band : Tile {
  Index channels;
  const T* x;  // the image from `first_pixel` on
  Index first_pixel;
  T* y;
  T* where;  // laid out like y, with room for one more vector

  Index output(Index row, Index col) const {
    return ((row - rows.begin) * cols.size() + col - cols.begin) * channels;
  }
};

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
  const Index end = band.size() * channels;
  const Index row_start = top.first * across.size - band.first_pixel;
  Taps<T> taps{band.x, down.dilation * line, across.dilation * channels,
               by_pixel ? down.dilation * across.size : across.most_taps(),
               by_pixel ? across.dilation : 1};
  const Index corner = by_pixel ? top.first * across.size : 0, per_column = by_pixel ? 1 : 0;
  const Index start = band.output(row, cols.begin);
  const auto for_windows = [&](const auto& body) {
    for (Index col = cols.begin, out = start; col < cols.end; ++col, out += channels) {
      taps.x = band.x + (row_start + lefts[col].first) * channels;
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
void reduce_band(const Pooling<T>& job, const Runs& table, const Band<T>& band) {
  constexpr std::integral_constant<int, 1> kOne;
  constexpr std::integral_constant<int, 2> kTwo;
  constexpr std::integral_constant<int, 3> kThree;
  for (Index row = band.rows.begin; row < band.rows.end; ++row) {
    for (Range cols{0, band.cols.begin}; cols.end < band.cols.end;) {
      cols = {cols.end, std::min(band.cols.end, table.ends.data()[cols.end])};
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
        const Index out = band.output(row, cols.begin);
        fill(band.y + out, cols.size() * band.channels, -kInfinity<T>);
        if constexpr (Reduction::kLocates) {
          fill(band.where + out, cols.size() * band.channels,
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

// The elements along an axis from the first that some windows read to the last.
Range extent(const Window* windows, Range some, Index dilation) {
  Range read{windows[some.begin].first, 0};
  for (const Window& window : std::span(windows + some.begin, some.size())) {
    read.begin = std::min(read.begin, window.first);
    read.end =
        std::max(read.end, window.first + std::max<Index>(0, window.taps - 1) * dilation + 1);
  }
  return read;
}

// Reduces one tile of some images of one channel.
template <class Reduction, class T>
void reduce_transposed(const Pooling<T>& job, const Runs& table, Range images, Tile tile) {
  const Windows& windows = job.windows;
  const Range rows = extent(table.rows(), tile.rows, windows.rows.dilation);
  const Range read = tile.cols.size() < windows.cols.count
                         ? extent(table.cols(), tile.cols, windows.cols.dilation)
                         : Range{rows.begin * windows.cols.size, rows.end * windows.cols.size};
  const Index count = tile.size(), first = images.begin * windows.count() + tile.first(windows);
  const Index channels = round_up(images.size(), kLanes<T>);
  const Scratch<T> x(read.size(), channels), y(count, channels);
  const Scratch<T> where(Reduction::kLocates ? count + 1 : 0, channels);
  transpose<T>({job.x + images.begin * windows.pixels() + read.begin, images.size(), read.size(),
                windows.pixels()},
               x.matrix());
  reduce_band<Reduction, T>(job, table,
                            {tile, channels, x.data(), read.begin, y.data(), where.data()});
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
void pool(const Pooling<T>& job) {
  constexpr Index kTile = 16384;            // the elements that one task should read
  constexpr Index kMostTransposed = 65536;  // the pixels that the smallest tile may read
  const Windows& windows = job.windows;
  const bool planar = windows.channels == 1;
  if (planar && is_global(windows) &&
      windows.pixels() >= (Reduction::kDivides ? 4 : 4 * kLanes<T>)) {
    return reduce_whole_images<Reduction>(job);
  }
  // Images are cut into tiles between rows, and sequences between columns.
  const bool sequence = windows.rows.size == 1 && windows.rows.count == 1;
  const WindowAxis& axis = sequence ? windows.cols : windows.rows;
  const Index pixels_across = windows.pixels() / axis.size, across = windows.count() / axis.count;
  const Index reach = (axis.most_taps() - 1) * axis.dilation + 1;
  const bool transposed = planar && windows.images > 1 && reach <= kMostTransposed / pixels_across;
  const Index size = std::max(windows.pixels(), windows.count());
  const Index together = transposed ? round_up(ceil_div(kTile / 8, size), kLanes<T>) : 1;
  const Index channels = together * windows.channels;
  const Index steps =
      std::clamp<Index>(kTile / (ceil_div(size, axis.count) * channels), 1, axis.count);
  const Index tiles = ceil_div(axis.count, steps);
  const Nanoseconds cost = 30 + static_cast<double>(steps * across) * vectors_in<T>(channels) *
                                    (2 + static_cast<double>(windows.most_taps()));
  const Runs table(windows);
  parallel_for(ceil_div(windows.images, together) * tiles, cost, [&](Range tasks) {
    const Scratch<T> where(
        Reduction::kLocates && !transposed ? steps * across * channels + kLanes<T> : 0);
    for (Index task = tasks.begin; task < tasks.end; ++task) {
      if (task % 64 == 63) check_interrupt();
      const Range images = block_of(windows.images, together, task / tiles);
      const Range own = block_of(axis.count, steps, task % tiles);
      const Tile tile = sequence ? Tile{{0, 1}, own} : Tile{own, {0, across}};
      if (transposed) {
        reduce_transposed<Reduction>(job, table, images, tile);
        continue;
      }
      const T* x = job.x + images.begin * windows.pixels() * channels;
      const Index first = (images.begin * windows.count() + tile.first(windows)) * channels;
      reduce_band<Reduction, T>(job, table, {tile, channels, x, 0, job.y + first, where.data()});
      if constexpr (Reduction::kLocates)
        store_positions(job, where.data(), first, tile.size() * channels);
    }
  });
}

// The distance between the windows of a sequence of one channel, if they are alike and evenly
// spaced. Otherwise 0.
Index even_spacing(const Windows& windows) {
  const WindowAxis& axis = windows.cols;
  if (windows.channels != 1 || windows.rows.size != 1 || windows.rows.count != 1) return 0;
  if (axis.count < 2 || windows.rows[0].taps != 1) return 0;
  const Window start = axis[0];
  const Index step = axis[1].first - start.first;
  for (Index col = 1; col < axis.count; ++col) {
    if (axis[col].taps != start.taps || axis[col].first != start.first + col * step) return 0;
  }
  return step;
}

// Short windows that are `step` apart need no transposing: the lanes run along the sequence.
template <class T, Index step>
void maxima_along_sequences(const MaxPool<T>& job) {
  const WindowAxis axis = job.windows.cols;
  const Window start = axis[0];
  const Nanoseconds cost = 10 + vectors_in<T>(axis.count) * static_cast<double>(start.taps);
  parallel_each(job.windows.images, cost, [&](Index image) {
    const T* x = job.x + image * axis.size + start.first;
    T* y = job.y + image * axis.count;
    const Index count = axis.count;
    for (Index tap = 1; tap < start.taps; ++tap) {
      const T* next = x + tap * axis.dilation;
      const auto join = [=](auto so_far) {
#pragma omp simd
        for (Index i = 0; i < count; ++i) {
          const T most = so_far(i), own = next[i * step], greater = own > most ? own : most;
          y[i] = std::isnan(own) ? own : greater;
        }
      };
      tap == 1 ? join([=](Index i) { return x[i * step]; }) : join([=](Index i) { return y[i]; });
    }
  });
}

template <class T>
void compute(const MaxPool<T>& job) {
  constexpr Index kLeastCount = 64, kMostCount = 4096, kMostTaps = 4;
  const WindowAxis& axis = job.windows.cols;
  if (!job.positions.taps && !job.positions.pixels && axis.count >= kLeastCount &&
      axis.count <= kMostCount && axis[0].taps >= 2 && axis[0].taps <= kMostTaps) {
    const Index step = even_spacing(job.windows);
    if (step == 1) return maxima_along_sequences<T, 1>(job);
    if (step == 2) return maxima_along_sequences<T, 2>(job);
  }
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
