// One recurrent layer over whole sequences, and backpropagation through time.
//
// Rows are laid out as in a packed sequence: step t has one row for each of the first
// starts[t + 1] - starts[t] sequences. There are R rows, B sequences, I inputs and H hidden units.
#pragma once

#include <cstdint>

#include "core/view.h"
#include "kernels/precision.h"

namespace fastcls {

enum class Cell : std::uint8_t { rnn_tanh, rnn_relu, gru, lstm };

// G: the gates, in PyTorch's order (r, z, n for the GRU; i, f, g, o for the LSTM).
constexpr Index gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

template <class T>
struct Layer {
  Cell cell;
  Ids starts;
  bool reverse;
  Strided<T> x;                     // (R, I)
  Strided<T> weight_ih, weight_hh;  // (G H, I) and (G H, H)
  Precision precision;
};

// What the forward pass leaves for the backward pass. All are absent if there will be none.
template <class T>
struct Trace {
  Matrix<T> gates;     // (R, G H), after their activations
  Matrix<T> previous;  // (R, H), the hidden state that entered the step
  Matrix<T> inner;     // (R, H), the GRU's W_hn h + b_hn, or the cell state that entered the LSTM
};

// A state (B, H), or its gradient: `now` starts as `first`, or as zeros if that is absent.
template <class T>
struct State {
  Matrix<const T> first;
  Matrix<T> now;
};

template <class T>
struct Direction {
  Layer<T> layer;
  const T *bias_ih, *bias_hh;  // (G H), or null
  State<T> h, c;               // they end as the last states
  Matrix<T> out;               // (R, H)
  Trace<T> trace;
};

template <class T>
struct DirectionBackward {
  Layer<T> layer;
  Trace<const T> trace;
  Matrix<const T> grad_out;  // (R, H), or absent
  State<T> grad_h, grad_c;   // from those of the last states to those of the first
  bool need_grad_h;
  Matrix<T> grad_x;  // shared by the directions; like the rest, it may be absent
  Matrix<T> grad_weight_ih, grad_weight_hh;
  T *grad_bias_ih, *grad_bias_hh;
};

// The jobs take one direction, or the forward and then the reverse one over the same rows.
template <class T>
struct Recurrent {
  std::span<const Direction<T>> directions;
};

template <class T>
struct RecurrentBackward {
  std::span<const DirectionBackward<T>> directions;
};

}  // namespace fastcls
