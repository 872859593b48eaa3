// How a loss turns its terms into a result.
#pragma once

#include <cstdint>
#include <optional>

#include "bindings/call.h"

namespace fastcls {

enum class Reduction : std::uint8_t { mean, sum, none };

inline Reduction parse_reduction(const Check& check, std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>({"mean", "sum", "none"});
  return check.choice<Reduction>("reduction", name, kNames);
}

// What a mean was divided by. A sum and unreduced terms have none.
using Divisor = std::optional<double>;

// What a term counts for. With nothing to average the loss is NaN, and its gradient zero.
template <class T>
T scale_of(double divisor) {
  return divisor == 0 ? 0 : static_cast<T>(1 / divisor);
}

// The result of a loss: its terms, or their total over `count` if it is a mean.
template <class T>
class LossResult {
 public:
  LossResult(Reduction reduction, const Shape& terms, double count)
      : each_(reduction == Reduction::none),
        mean_(reduction == Reduction::mean),
        divisor_(mean_ ? count : 1),
        array_(Array::empty<T>(each_ ? terms : Shape{})) {}

  // For a count that is found along with the terms.
  void set_count(double count) { divisor_ = mean_ ? count : 1; }

  T scale() const { return scale_of<T>(divisor_); }
  Matrix<T> terms() const { return each_ ? array_.out<T>() : Matrix<T>{}; }
  Divisor divisor() const { return mean_ ? Divisor(divisor_) : std::nullopt; }
  double* total() { return &total_; }

  Array finish() const {
    if (!each_) *array_.data<T>() = static_cast<T>(total_ / divisor_);
    return array_;
  }

 private:
  bool each_, mean_;
  double divisor_, total_ = 0;
  Array array_;
};

}  // namespace fastcls
