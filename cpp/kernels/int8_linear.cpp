#include "kernels/int8_linear.h"

#include "core/kernel.h"
#include "kernels/int8_quantize.h"
#include "kernels/int8_tile.h"
#include "kernels/layer_norm.h"
#include "kernels/quick_gelu.h"

namespace fastcls {
namespace {

using namespace int8;
using Floats = Vec<float>;

// A block of rows is quantized once, and multiplied by one chunk of the weights after another.
// Both stay in the level-2 cache, and the sums of one tile of rows in the first.
constexpr Index kBlockBytes = 160 << 10, kChunkBytes = 112 << 10;
constexpr Index kMostBlockTiles = 32;
constexpr Index kTileColumns = kInt8Vectors * kLanes<Word>;

using Multiply = void (*)(const Word*, const Word*, Index, Index, Word*, const Word*);

// For each number of rows, a tile of the full width and one for what is left of the columns.
struct Tiles {
  static constexpr Index kLastColumns = std::min(kTileColumns, kPanel);

  std::array<Multiply, kInt8Rows> whole, last;

  template <class Dot>
  static const Tiles& of() {
    static constexpr Tiles kTiles = []<int... r>(std::integer_sequence<int, r...>) {
      return Tiles{{multiply_int8<Dot, r + 1, kInt8Vectors>...},
                   {multiply_int8<Dot, r + 1, kLastColumns / kLanes<Word>>...}};
    }(std::make_integer_sequence<int, kInt8Rows>{});
    return kTiles;
  }

  static const Tiles& fastest() {
#if XSIMD_WITH_AVX512F
    if (__builtin_cpu_supports("avx512vnni")) return of<VnniDot>();
#endif
    return of<NarrowDot>();
  }
};

// Writes one row of y, at these columns, from its sums.
FASTCLS_FLATTEN void finish(const Int8Linear& job, const Word* sums, float unit, Index row,
                            Range columns) {
  float* y = job.y[row] + columns.begin;
  const float* residual = job.residual ? job.residual[row] + columns.begin : nullptr;
  const float *scales = job.weights.scales + columns.begin,
              *bias = job.weights.bias + columns.begin;
  const auto write = [&](const auto& then) {
    for_vectors<float>(columns.size(), [=](auto at) {
      const Floats sum = to_float(Words::load_aligned(sums + at.index));
      at.store(y, then(sum * (at.load(scales) * unit) + at.load(bias), at));
    });
  };
  const auto plus_residual = [=](Floats x, auto at) { return x + at.load(residual); };
  const Activation::Kind kind = job.activation.kind;
  if (kind == Activation::identity && residual) return write(plus_residual);
  if (kind == Activation::relu) {
    write([](Floats x, auto) { return relu(x); });
  } else {
    write([](Floats x, auto) { return x; });
    const Matrix<float> own{y, 1, columns.size(), columns.size()};
    if (kind == Activation::gelu) {
      quick_gelu(y, columns.size());
    } else if (kind != Activation::identity) {
      run(Activate<float>{job.activation, own, own});
    }
  }
  if (!residual) return;
  for_vectors<float>(columns.size(), [=](auto at) { at.store(y, plus_residual(at.load(y), at)); });
}

template <int ForWriting, class T>
FASTCLS_INLINE void prefetch_lines(Matrix<T> matrix, Range columns) {
  for (Index c = columns.begin; c < std::min(columns.end, matrix.cols); c += 64 / sizeof(T))
    for (Index r = 0; r < matrix.rows; ++r) __builtin_prefetch(matrix[r] + c, ForWriting);
}

// One thread's memory, and its work on a block of rows.
class Worker {
 public:
  Worker(const Int8Linear& job, Index most_rows)
      : job_(job),
        inputs_(job.x.cols / job.weights.groups),
        outputs_(job.y.cols / job.weights.groups),
        runs_(ceil_div(inputs_, kRun)),
        chunk_(std::clamp(kChunkBytes / (runs_ * kRun) / kRun * kRun, kRun, kSumsStride)),
        block_(kInt8Rows *
               std::clamp<Index>(kBlockBytes / (runs_ * kRun * kInt8Rows), 1, kMostBlockTiles)),
        quantize_(inputs_),
        words_(ceil_div(std::min(block_, most_rows), kInt8Rows), runs_ * kTileRunWords),
        sums_(kInt8Rows, kSumsStride) {}

  // Computes these rows for these outputs of one group.
  void operator()(Range rows, Index group, Range outputs) {
    const Index blocks = ceil_div(rows.size(), block_);
    for (Index i = 0; i < blocks; ++i) {
      if (i > 0) check_interrupt();
      const Range own = share_of(rows.size(), blocks, i, kInt8Rows);
      multiply_block({rows.begin + own.begin, rows.begin + own.end}, group, outputs);
    }
  }

 private:
  void multiply_block(Range rows, Index group, Range outputs) {
    const Index panel_words = panel_lines(inputs_) * kPanel;
    const Word* panels = job_.weights.group(group, inputs_, outputs_).panels;
    const Matrix<const float> x = job_.x.slice(rows).columns(block_of(job_.x.cols, inputs_, group));
    const float* centers = advance(job_.centers, group * inputs_);
    const float* gains = advance(job_.gains, group * inputs_);
    const Index tiles = ceil_div(rows.size(), kInt8Rows), first_output = group * outputs_;
    std::array<float, kMostBlockTiles * kInt8Rows> units;
    for (Index begin = outputs.begin; begin < outputs.end; begin += chunk_) {
      const Index end = std::min(outputs.end, begin + chunk_);
      const Index next_end = std::min(outputs.end, end + chunk_);
      Range later{end / kPanel * panel_words, next_end / kPanel * panel_words};
      for (Index tile = 0; tile < tiles; ++tile) {
        const Range own = share_of(rows.size(), tiles, tile);
        Word* words = words_.matrix()[tile];
        const bool is_first = begin == outputs.begin;
        if (is_first) quantize_(x.slice(own), centers, gains, words, &units[own.begin]);
        const Matrix<float> y = job_.y.slice(rows).slice(own);
        // The next tile's inputs, this one's outputs and the next chunk's weights are far from the
        // core. They are asked for a little at a time, while the products hide the wait.
        const Matrix<const float> next =
            x.slice({own.end, is_first ? std::min(x.rows, own.end + kInt8Rows) : own.end});
        const Index inputs_each = ceil_div(inputs_, end - begin);
        for (Index column = begin; column < end;) {
          const bool is_whole = column + kTileColumns <= round_up(end, kPanel);
          const Index last = column + (is_whole ? kTileColumns : Tiles::kLastColumns);
          prefetch_lines<0>(next, {(column - begin) * inputs_each, (last - begin) * inputs_each});
          prefetch_lines<1>(y, {first_output + column, first_output + last});
          prefetch_lines<0>(job_.residual.slice(rows).slice(own),
                            {first_output + column, first_output + last});
          const Word* line = panels + column / kPanel * panel_words + column % kPanel;
          const Index prefetched = runs_ * kSteps / kStepsPerPrefetch * kPanel;
          const bool has_later = later.size() >= prefetched;
          (is_whole ? tiles_.whole : tiles_.last)[own.size() - 1](
              words, line, panel_words, runs_, sums_.data() + column - begin,
              has_later ? panels + later.begin : line);
          later.begin += prefetched;
          column = last;
        }
        for (Index r = own.begin; r < own.end; ++r) {
          finish(job_, sums_.matrix()[r - own.begin], units[r], rows.begin + r,
                 {first_output + begin, first_output + end});
        }
      }
    }
  }

  const Int8Linear& job_;
  const Tiles& tiles_ = Tiles::fastest();
  Index inputs_, outputs_, runs_, chunk_, block_;
  RowQuantizer quantize_;
  Scratch<Word> words_, sums_;
};

void normalize(const Int8Linear& job, Range rows) {
  if (!job.norm.y) return;
  const Scratch<float> means(rows.size()), inverses(rows.size());
  run(LayerNorm<float>{job.y.slice(rows), job.norm.weight, job.norm.bias, job.norm.eps,
                       job.norm.y.slice(rows), means.data(), inverses.data()});
}

// Threads share the rows. Only if those are few do they share the columns, and each quantize them.
void compute(const Int8Linear& job) {
  const Index rows = job.x.rows, outputs = job.y.cols / job.weights.groups;
  const Index slices_each = ceil_div(outputs, kRun), slices = job.weights.groups * slices_each;
  const Index most_row_shares = std::max<Index>(1, rows / kInt8Rows);
  // Reading the weights takes as long as multiplying them by two rows.
  const Nanoseconds cost = 0.06 * vectors_in<Word>(outputs + kRun) *
                           static_cast<double>(job.x.cols) * static_cast<double>(rows + 2);
  const int threads = plan_tasks(cost, most_row_shares * slices);
  const Index column_shares = std::min(slices, ceil_div(threads, most_row_shares));
  const Index row_shares = threads / column_shares;
  run_tasks(threads, [&](int task) {
    if (task >= row_shares * column_shares) return;
    const Range own_rows = share_of(rows, row_shares, task / column_shares);
    const Range own = share_of(slices, column_shares, task % column_shares);
    Worker worker(job, own_rows.size());
    for (Index group = own.begin / slices_each; group * slices_each < own.end; ++group) {
      const Index first = group * slices_each;
      worker(own_rows, group,
             {std::max<Index>(0, own.begin - first) * kRun,
              std::min(outputs, (own.end - first) * kRun)});
    }
    if (column_shares == 1) normalize(job, own_rows);
  });
  if (column_shares > 1) normalize(job, {0, rows});
}

// Writes one output's words to its column of a panel. Returns whether they keep the limits.
bool pack_output(std::span<const std::int8_t> weights, Index inputs, Word* column) {
  int total = 0, longest = 0, largest = 0;
  Word* line = column + kPanel;
  for (Index first = 0; first < inputs; first += kRun, line += (1 + kSteps) * kPanel) {
    std::array<std::int8_t, kRun> run{};
    if (!weights.empty())
      std::copy_n(weights.begin() + first, std::min(kRun, inputs - first), run.begin());
    std::array<std::uint32_t, kSteps> words{};
    std::uint32_t starts = 0;
    for (int span = 0; span < 2; ++span) {
      int sum = 0, squares = 0;
      for (int t = 0; t < kSteps; ++t) {
        const int a = +run[span * kSpan + t], b = +run[span * kSpan + kSteps + t];
        sum += a + b;
        squares += a * a + b * b;
        largest = std::max(largest, std::abs(a) + std::abs(b));
        words[t] |= static_cast<std::uint32_t>((a & 0xff) | (b & 0xff) << 8) << 16 * span;
      }
      starts |= static_cast<std::uint32_t>(-128 * sum & 0xffff) << 16 * span;
      total += sum;
      longest = std::max(longest, squares);
    }
    line[0] = static_cast<Word>(starts);
    for (int t = 0; t < kSteps; ++t) line[(1 + t) * kPanel] = static_cast<Word>(words[t]);
  }
  column[0] = static_cast<Word>(-128 * Index{total});
  return longest <= kLongestSpan * kLongestSpan && largest <= kLargestPair;
}

void compute(const PackInt8& job) {
  const Index inputs = job.weight.cols;
  const auto faults_in = [&](Index panel) {
    double faults = 0;
    for (Index i = 0; i < kPanel; ++i) {
      const Index output = panel * kPanel + i;
      std::span<const std::int8_t> weights;
      if (output < job.weight.rows) weights = std::span(job.weight[output], inputs);
      faults +=
          !pack_output(weights, inputs, job.panels + panel * panel_lines(inputs) * kPanel + i);
    }
    return faults;
  };
  const Nanoseconds cost = 0.5 * kPanel * static_cast<double>(inputs);
  *job.within_limits = parallel_sum(ceil_div(job.weight.rows, kPanel), cost, faults_in) == 0;
}

}  // namespace

FASTCLS_KERNEL(Int8Linear)
FASTCLS_KERNEL(PackInt8)

}  // namespace fastcls
