// The element-wise part of one step of each recurrent cell, on one sequence.
#pragma once

#include "core/math.h"
#include "kernels/recurrent.h"

namespace fastcls::inline FASTCLS_ISA {

// `gates` arrives as W_ih x + b_ih and leaves activated; `hidden` is W_hh h + b_hh.
template <class T>
struct StepRow {
  Index units;
  T* gates;
  const T* hidden;
  T *h, *c, *out;
  T *previous, *inner;  // null when no trace is kept
};

template <Cell cell, class T>
FASTCLS_FLATTEN void step_forward(StepRow<T> s) {
  using V = Vec<T>;
  for_vectors<T>(s.units, [=](auto at) {
    const auto from_x = [&](Index gate) { return at.load(s.gates + gate * s.units); };
    const auto from_h = [&](Index gate) { return at.load(s.hidden + gate * s.units); };
    const V before = at.load(s.h);
    std::array<V, gate_count(cell)> gates;
    V h;
    if constexpr (cell == Cell::lstm) {
      const V i = sigmoid(from_x(0) + from_h(0)), f = sigmoid(from_x(1) + from_h(1));
      const V g = hyperbolic_tangent(from_x(2) + from_h(2)), o = sigmoid(from_x(3) + from_h(3));
      const V c_before = at.load(s.c), c = fma(f, c_before, i * g);
      if (s.inner) at.store(s.inner, c_before);
      at.store(s.c, c);
      gates = {i, f, g, o};
      h = o * hyperbolic_tangent(c);
    } else if constexpr (cell == Cell::gru) {
      const V r = sigmoid(from_x(0) + from_h(0)), z = sigmoid(from_x(1) + from_h(1));
      const V inner = from_h(2), n = hyperbolic_tangent(fma(r, inner, from_x(2)));
      if (s.inner) at.store(s.inner, inner);
      gates = {r, z, n};
      h = fma(z, before - n, n);
    } else {
      const V sum = from_x(0) + from_h(0);
      h = gates[0] = cell == Cell::rnn_tanh ? hyperbolic_tangent(sum) : relu(sum);
    }
    if (s.previous) {
      at.store(s.previous, before);
      unroll<gate_count(cell)>([&](auto gate) { at.store(s.gates + gate * s.units, gates[gate]); });
    }
    at.store(s.h, h);
    at.store(s.out, h);
  });
}

// `grad_h` leaves with only the part of the gradient that does not pass through W_hh.
// The gates' gradients on the input side and the hidden side differ only for the GRU.
template <class T>
struct StepGradRow {
  Index units;
  const T *gates, *previous, *inner, *grad_out;
  T *grad_h, *grad_c, *grad_gates, *grad_hidden;
};

template <Cell cell, class T>
FASTCLS_FLATTEN void step_backward(StepGradRow<T> s) {
  using V = Vec<T>;
  const auto sigmoid_slope = [](V y) { return y * (T(1) - y); };
  const auto tanh_slope = [](V y) { return fnma(y, y, V(1)); };
  for_vectors<T>(s.units, [=](auto at) {
    const auto gate = [&](Index i) { return at.load(s.gates + i * s.units); };
    const auto put = [&](T* to, std::array<V, gate_count(cell)> grads) {
      unroll<gate_count(cell)>([&](auto i) { at.store(to + i * s.units, grads[i]); });
    };
    const V dh = s.grad_out ? at.load(s.grad_h) + at.load(s.grad_out) : at.load(s.grad_h);
    if constexpr (cell == Cell::lstm) {
      const V i = gate(0), f = gate(1), g = gate(2), o = gate(3), c_before = at.load(s.inner);
      const V squashed = hyperbolic_tangent(fma(f, c_before, i * g));
      const V dc = fma(dh * o, tanh_slope(squashed), at.load(s.grad_c));
      put(s.grad_gates, {dc * g * sigmoid_slope(i), dc * c_before * sigmoid_slope(f),
                         dc * i * tanh_slope(g), dh * squashed * sigmoid_slope(o)});
      at.store(s.grad_c, dc * f);
    } else if constexpr (cell == Cell::gru) {
      const V r = gate(0), z = gate(1), n = gate(2);
      const V dn = dh * (T(1) - z) * tanh_slope(n);
      const V dr = dn * at.load(s.inner) * sigmoid_slope(r);
      const V dz = dh * (at.load(s.previous) - n) * sigmoid_slope(z);
      put(s.grad_gates, {dr, dz, dn});
      put(s.grad_hidden, {dr, dz, dn * r});
      at.store(s.grad_h, dh * z);
    } else {
      const V h = gate(0);
      put(s.grad_gates,
          {cell == Cell::rnn_tanh ? dh * tanh_slope(h) : select(h <= T(0), V(0), dh)});
    }
  });
}

// Calls body with the cell as a compile-time constant.
template <class Body>
void with_cell(Cell cell, const Body& body) {
  unroll<4>([&](auto i) {
    constexpr auto kCell = static_cast<Cell>(i());
    if (cell == kCell) body(std::integral_constant<Cell, kCell>{});
  });
}

}  // namespace fastcls::inline FASTCLS_ISA
