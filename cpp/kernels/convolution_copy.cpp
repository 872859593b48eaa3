// Moves blocks of images and filters between their arrays and a thread's buffers.
#include "core/kernel.h"
#include "core/transpose.h"
#include "kernels/convolution_algorithms.h"

namespace fastcls {
namespace {

struct Loop {
  Index size = 1, from = 0, to = 0;  // the steps in either array
};
using Loops = std::array<Loop, 4>;

// The fewest loops that make the copy, with the destination's shortest step first.
template <class T>
Loops nest(const T*& from, T*& to, const conv::CopyImages<T>& job) {
  Loops loops;
  int count = 0;
  for (int axis = 0; axis < 4; ++axis) {
    Loop loop{job.to.size[axis], job.from.stride[axis], job.to.stride[axis]};
    if (loop.size == 1) continue;
    if (loop.from < 0) {  // read forwards
      from += (loop.size - 1) * loop.from;
      to += (loop.size - 1) * loop.to;
      loop = {loop.size, -loop.from, -loop.to};
    }
    int place = count++;
    for (; place > 0 && std::abs(loops[place - 1].to) > std::abs(loop.to); --place) {
      loops[place] = loops[place - 1];
    }
    loops[place] = loop;
  }
  Loops merged{loops[0]};
  for (int i = 1, last = 0; i < count; ++i) {
    Loop& inner = merged[last];
    if (loops[i].from == inner.size * inner.from && loops[i].to == inner.size * inner.to) {
      inner.size *= loops[i].size;
    } else {
      merged[++last] = loops[i];
    }
  }
  return merged;
}

template <class T>
FASTCLS_FLATTEN void copy_rows(const T* from, T* to, Index n, Loop rows, bool padded) {
  // A whole vector is stored sooner than part of one. It may run over into rows that come later.
  const Index whole = padded ? rows.size : rows.to == n ? rows.size - ceil_div(kLanes<T>, n) : 0;
  const Partial<T> tail{n - n % kLanes<T>, n % kLanes<T>};
  Index row = 0;
  for (; row < whole && tail.count > 0; ++row, from += rows.from, to += rows.to) {
    for (Whole<T> at{0}; at.index < tail.index; at.index += kLanes<T>) at.store(to, at.load(from));
    Whole<T>{tail.index}.store(to, tail.load(from));
  }
  for (; row < rows.size; ++row, from += rows.from, to += rows.to) copy(from, n, to);
}

// to[c][r] = from[r][c] for fewer rows than lanes, storing a whole vector for each column.
template <class T>
FASTCLS_FLATTEN void transpose_few_rows(const T* from, Index rows, Index cols, Index from_stride,
                                        T* to, Index to_stride) {
  for_vectors<T>(cols, [=](auto at) {
    Square<T> square;
    unroll<kLanes<T>>(
        [&](auto r) { square[r] = r < rows ? at.load(from + r * from_stride) : Vec<T>(0); });
    transpose<T>(square);
    unroll<kLanes<T>>([&](auto c) {
      const bool inside = std::is_same_v<decltype(at), Whole<T>> || at.index + c < cols;
      if (inside) square[c].store_unaligned(to + (at.index + c) * to_stride);
    });
  });
}

// If `continued`, what follows `to` in memory is written later.
template <class T>
FASTCLS_INLINE void copy_transposed(const Matrix<const T>& from, const Matrix<T>& to, bool padded,
                                    bool continued) {
  const Index full = from.rows - from.rows % kLanes<T>;
  Index quick = padded ? from.cols : 0;  // the columns whose last vector may be stored whole
  if (!padded && full == 0 && to.stride == from.rows) {
    quick = continued ? from.cols : std::max<Index>(0, from.cols - ceil_div(kLanes<T>, from.rows));
  }
  const auto exactly = [&](Index rows, Range cols) {
    if (rows == 0 || cols.size() == 0) return;
    transpose_squares(from.data + cols.begin, rows, cols.size(), from.stride,
                      to.slice(cols).columns({0, rows}));
  };
  if (quick == 0 || full == from.rows) return exactly(from.rows, {0, from.cols});
  exactly(full, {0, from.cols});
  transpose_few_rows(from[full], from.rows - full, quick, from.stride, to.data + full, to.stride);
  exactly(from.rows, {quick, from.cols});
}

template <class T>
void compute(const conv::CopyImages<T>& job) {
  if (job.to.empty()) return;
  const T* from = job.from.data;
  T* to = job.to.data;
  Loops loops = nest(from, to, job);
  auto* const along = std::ranges::find(loops, 1, &Loop::from);
  if (along > loops.begin() && along < loops.end()) std::swap(loops[1], *along);
  const Loop inner = loops[0], outer = loops[1];

  const auto copy_plane = [&](const T* source, T* target, bool continued) {
    if (inner.to == 1 && inner.from == 1) {
      copy_rows(source, target, inner.size, outer, job.padded);
    } else if (inner.to == 1 && inner.from == 0) {
      for (Index i = 0; i < outer.size; ++i) {
        fill(target + i * outer.to, inner.size, source[i * outer.from]);
      }
    } else if (inner.to == 1 && outer.from == 1) {
      // Filters are read in short pieces far apart, which the processor does not foresee.
      if (inner.from == outer.size)
        prefetch(source + 4 * loops[2].from, inner.size * outer.size * sizeof(T));
      copy_transposed<T>({source, inner.size, outer.size, inner.from},
                         {target, outer.size, inner.size, outer.to}, job.padded, continued);
    } else {
      for (Index i = 0; i < outer.size; ++i, source += outer.from, target += outer.to) {
        for (Index j = 0; j < inner.size; ++j) target[j * inner.to] = source[j * inner.from];
      }
    }
  };
  const bool adjacent = loops[2].to == outer.size * outer.to && loops[2].to >= kLanes<T>;
  for (Index i = 0; i < loops[3].size; ++i) {
    for (Index j = 0; j < loops[2].size; ++j) {
      copy_plane(from + i * loops[3].from + j * loops[2].from,
                 to + i * loops[3].to + j * loops[2].to, adjacent && j + 1 < loops[2].size);
    }
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(conv::CopyImages)

}  // namespace fastcls
