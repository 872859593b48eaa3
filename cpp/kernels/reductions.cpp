#include "kernels/reductions.h"

#include "core/kernel.h"
#include "core/strips.h"
#include "kernels/extremes.h"
#include "kernels/walk.h"

namespace fastcls {
namespace {

constexpr Index kLongRow = 1 << 15;  // one such row is enough work to share among threads
constexpr Index kFewColumns = 12;    // up to here, gathering costs less than joining across lanes
constexpr Nanoseconds kPerVector = 0.6;

// Sums rows of a few vectors, several at a time: one loop, with its start and end, serves them all.
template <class T, class Term>
void add_up_in_groups(const Reduce<T>& job, Term term) {
  constexpr Index kGroup = 4;
  const Index n = job.n, last = job.outer - 1;
  const Nanoseconds cost = kGroup * (2 + kPerVector * vectors_in<T>(n));
  parallel_each(ceil_div(job.outer, kGroup), cost,
                [=, x = job.x, out = job.out](Index group) __attribute__((flatten)) {
                  const auto row = [=](Index i) { return std::min(last, group * kGroup + i); };
                  std::array<Vec<T>, kGroup> sums;
                  sums.fill(Vec<T>(0));
                  for_vectors<T>(n, [&](auto at) {
                    unroll<kGroup>([&](auto i) {
                      __builtin_prefetch(x + (row(i) + 2 * kGroup) * n + at.index);
                      sums[i] += term(at.load(x + row(i) * n));
                    });
                  });
                  unroll<kGroup>([&](auto i) { out[row(i)] = reduce_add(sums[i]); });
                });
}

template <class T, class Term>
void add_up(const Reduce<T>& job, Term term) {
  const Index n = job.n, inner = job.inner;
  const auto terms_of = [=](Matrix<const T> x) {
    return [=](Index row, auto at) { return term(at.load(x[row])); };
  };
  if (inner != 1) {
    parallel_each(job.outer, 5 + static_cast<double>(n) * vectors_in<T>(inner), [&](Index i) {
      sum_columns<T>(n, inner, kPerVector, terms_of({job.x + i * n * inner, n, inner, inner}),
                     job.out + i * inner);
    });
  } else if (job.outer == 1 || n >= kLongRow) {
    for (Index i = 0; i < job.outer; ++i) {
      const Matrix<const T> row{job.x + i * n, 1, n, n};
      job.out[i] = static_cast<T>(Elements<T>(kPerVector, row).sum(terms_of(row)));
    }
  } else if (n > kShortRow && n <= 64 * kLanes<T>) {
    add_up_in_groups(job, term);
  } else {
    for_strips<T>(job.outer, n, kPerVector, [&]<class Strip>(Strip strip) {
      BufferOf<Strip> buffer;
      const T* x = strip.input({job.x, job.outer, n, n}, buffer);
      strip.store_rows(job.out, strip.sum([=](auto at) { return term(at.load(x)); }));
    });
  }
}

// Calls body(i, columns) for each outer position i and each span of the inner axis.
template <class Body>
void for_spans(Index outer, Index inner, Index span, Nanoseconds per_column, const Body& body) {
  const Index spans = ceil_div(inner, span);
  parallel_each(outer * spans, 5 + per_column * static_cast<double>(inner) / (1.0 * spans),
                [&](Index i) __attribute__((flatten)) {
                  body(spans == 1 ? i : i / spans, share_of(inner, spans, i % spans, 16));
                });
}

template <class T, class Join>
FASTCLS_FLATTEN T fold_row(const T* x, Index n, T identity, Join join) {
  std::array<Vec<T>, 4> own;  // independent chains hide the latency
  own.fill(Vec<T>(identity));
  Index i = 0;
  for (; i + 4 * kLanes<T> <= n; i += 4 * kLanes<T>)
    unroll<4>([&](auto j) { own[j] = join(own[j], Whole<T>{i + j * kLanes<T>}.load(x)); });
  for_vectors<T>({i, n}, [&](auto at) { own[0] = join(own[0], at.load(x, identity)); });
  return xsimd::reduce(join, join(join(own[0], own[1]), join(own[2], own[3])));
}

// Each lane takes a row. Where `n` is a constant, the compiler gathers a column by shuffles.
template <class T, class Join>
FASTCLS_FLATTEN void fold_short_rows(const T* x, Range rows, auto n, T identity, Join join,
                                     T* out) {
  std::array<std::array<T, kLanes<T>>, kFewColumns> columns{};
  const auto fold_some = [&](auto at, auto count) {
    const T* first = x + at.index * n;
    for (Index lane = 0; lane < count; ++lane) {
      for (Index c = 0; c < n; ++c) columns[c][lane] = first[lane * n + c];
    }
    Vec<T> own(identity);
    for (Index c = 0; c < n; ++c) own = join(own, Vec<T>::load_unaligned(columns[c].data()));
    at.store(out, own);
  };
  Index i = rows.begin;
  for (; i + kLanes<T> <= rows.end; i += kLanes<T>) fold_some(Whole<T>{i}, kLanes<T>);
  if (i < rows.end) fold_some(Partial<T>{i, rows.end - i}, rows.end - i);
}

template <class T, class Join>
void fold(const Reduce<T>& job, T identity, Join join) {
  constexpr Index kChunk = 8, kSpan = 256;  // rows that are joined in a register, and their width
  const Index n = job.n, inner = job.inner;
  if (inner != 1) {
    for_spans(job.outer, inner, kSpan, 1.0 * n / kLanes<T>, [&](Index i, Range span) {
      const T* x = job.x + i * n * inner;
      T* out = job.out + i * inner;
      for (Index first = 0; first == 0 || first < n; first += kChunk) {
        for_vectors<T>(span, [=](auto at) {
          Vec<T> own = first == 0 ? Vec<T>(identity) : at.load(out);
          for (Index row = first; row < std::min(n, first + kChunk); ++row)
            own = join(own, at.load(x + row * inner));
          at.store(out, own);
        });
      }
    });
  } else if (n <= kFewColumns) {
    parallel_for(job.outer, 0.2 * n, [&](Range rows) {
      with_constant<2, 3, 4>(
          n, [&](auto cols) { fold_short_rows(job.x, rows, cols, identity, join, job.out); });
    });
  } else if (n < kLongRow) {
    parallel_each(job.outer, 5 + vectors_in<T>(n),
                  [&](Index i) { job.out[i] = fold_row(job.x + i * n, n, identity, join); });
  } else {
    constexpr Index kBlock = kLongRow / 4;
    const Index blocks = ceil_div(n, kBlock);
    const Scratch<T> parts(job.outer, blocks);
    parallel_each(job.outer * blocks, vectors_in<T>(kBlock), [&](Index i) {
      const Range own = block_of(n, kBlock, i % blocks);
      parts.data()[i] = fold_row(job.x + i / blocks * n + own.begin, own.size(), identity, join);
    });
    fold<T>({job.fold, parts.data(), job.outer, blocks, 1, job.out}, identity, join);
  }
}

template <class T>
void compute(const Reduce<T>& job) {
  switch (job.fold) {
    case Fold::sum: return add_up(job, [](Vec<T> x) { return x; });
    case Fold::squares: return add_up(job, [](Vec<T> x) { return square(x); });
    case Fold::product: return fold(job, T(1), std::multiplies<Vec<T>>());
    case Fold::maximum: return fold(job, -kInfinity<T>, Greater<T>());
    case Fold::minimum: return fold(job, kInfinity<T>, Lesser<T>());
  }
}

template <class T, class Join>
void scan(const Scan<T>& job, double identity, Join join) {
  constexpr Index kSpan = 256;
  const Index n = job.n, inner = job.inner, step = job.backwards ? -inner : inner;
  const Index first = job.backwards ? n - 1 : 0;
  if (inner == 1) {
    return parallel_each(job.outer, 1.0 * n, [=](Index i) {
      double running = identity;
      for (Index done = 0, at = i * n + first; done < n; ++done, at += step)
        job.out[at] = static_cast<T>(running = join(running, job.x[at]));
    });
  }
  for_spans(job.outer, inner, kSpan, 0.2 * n, [&](Index i, Range span) {
    Index at = (i * n + first) * inner + span.begin;
    std::array<double, kSpan> running;
    std::fill_n(running.begin(), span.size(), identity);
    for (Index row = 0; row < n; ++row, at += step) {
#pragma omp simd
      for (Index c = 0; c < span.size(); ++c)
        job.out[at + c] = static_cast<T>(running[c] = join(running[c], job.x[at + c]));
    }
  });
}

template <class T>
void compute(const Scan<T>& job) {
  job.product ? scan(job, 1, std::multiplies<double>()) : scan(job, 0, std::plus<double>());
}

template <class T>
void compute(const SumOfSquares<T>& job) {
  *job.total = Elements<T>(kPerVector, job.x).sum([x = job.x](Index row, auto at) {
    return square(at.load(x[row]));
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Reduce)
FASTCLS_FLOAT_KERNEL(Scan)
FASTCLS_FLOAT_KERNEL(SumOfSquares)

}  // namespace fastcls
