// The element-wise part of one step of each recurrent cell, on a few sequences.
//
// A step is several passes with one activation each. In a single pass an activation would wait for
// the one before it, in a chain too long for the processor to overlap with the next vector's.
#pragma once

#include "core/allocator.h"
#include "core/math.h"
#include "core/transpose.h"
#include "kernels/recurrent.h"

namespace fastcls::inline FASTCLS_ISA {

// Calls body(row, at) for each vector of `cols` in each row. Rows that could share a vector are not
// taken one after the other: a load waits for a masked store that it overlaps, whatever the masks.
template <class T, class Body>
FASTCLS_FLATTEN void for_rows(Range rows, Range cols, Body body) {
  const Index apart = cols.size() % kLanes<T> == 0 ? 1 : 2 + kLanes<T> / cols.size();
  for (Index first = rows.begin; first < std::min(rows.end, rows.begin + apart); ++first) {
    for (Index row = first; row < rows.end; row += apart) {
      for_vectors<T>(cols, [=](auto at) { body(row, at); });
    }
  }
}

// Each matrix has a row per sequence. `gates` arrives as W_ih x + b_ih and leaves activated;
// `hidden` is W_hh h + b_hh.
template <class T>
struct Step {
  Matrix<T> gates;
  Matrix<const T> hidden;
  Matrix<T> h, c, out;
  Matrix<T> previous, inner;  // absent when no trace is kept
};

template <class T>
void step_rows(Cell cell, const Step<T>& given, Range rows) {
  using V = Vec<T>;
  const Step<T> s = given;  // a copy that the stores cannot alias
  const Index units = s.h.cols;
  const auto gate = [=](Index i, Index row, auto at) { return at.load(s.gates[row] + i * units); };
  const auto activate = [=](Range gates, auto f) {
    for_rows<T>(rows, {gates.begin * units, gates.end * units}, [=](Index row, auto at) {
      at.store(s.gates[row], f(at.load(s.gates[row]) + at.load(s.hidden[row])));
    });
  };
  const auto advance = [=](auto next_h) {
    for_rows<T>(rows, {0, units}, [=](Index row, auto at) {
      const V before = at.load(s.h[row]), h = next_h(before, row, at);
      if (s.previous) at.store(s.previous[row], before);
      at.store(s.h[row], h);
      at.store(s.out[row], h);
    });
  };
  const auto logistic = [](V x) { return sigmoid(x); };
  const auto squash = [](V x) { return hyperbolic_tangent(x); };

  switch (cell) {
    case Cell::lstm:
      activate({0, 2}, logistic);
      activate({2, 3}, squash);
      activate({3, 4}, logistic);
      return advance([=](V /*before*/, Index row, auto at) {
        const V i = gate(0, row, at), f = gate(1, row, at), g = gate(2, row, at);
        const V c_before = at.load(s.c[row]), c = fma(f, c_before, i * g);
        if (s.inner) at.store(s.inner[row], c_before);
        at.store(s.c[row], c);
        return gate(3, row, at) * squash(c);
      });
    case Cell::gru:
      activate({0, 2}, logistic);
      return advance([=](V before, Index row, auto at) {
        const V r = gate(0, row, at), z = gate(1, row, at);
        const V inner = at.load(s.hidden[row] + 2 * units);
        const V n = squash(fma(r, inner, gate(2, row, at)));
        if (s.inner) at.store(s.inner[row], inner);
        at.store(s.gates[row] + 2 * units, n);
        return fma(z, before - n, n);
      });
    case Cell::rnn_tanh: activate({0, 1}, squash); break;
    case Cell::rnn_relu: activate({0, 1}, [](V x) { return relu(x); }); break;
  }
  advance([=](V /*before*/, Index row, auto at) { return gate(0, row, at); });
}

// A row of a few units would leave most lanes empty. Transposed, such rows are one long row.
template <class T>
void step_forward(Cell cell, const Step<T>& s, Range rows) {
  constexpr Index kFewestRows = 8, kStates = 5;
  const Index n = rows.size();
  if (4 * s.h.cols > kLanes<T> || n < kFewestRows) return step_rows(cell, s, rows);

  const Scratch<T> scratch(2 * s.gates.cols + kStates * s.h.cols, n);
  T* spare = scratch.data();
  const auto is_one_row = [](auto m) { return !m || (m.cols == 1 && m.dense()); };
  const auto room = [&]<class U>(Matrix<U> m) {
    U* data = is_one_row(m) ? m.slice(rows).data : std::exchange(spare, spare + m.cols * n);
    return Matrix<U>{data, 1, m.cols * n, 0};
  };
  const auto in = [&](auto m) {
    if (!is_one_row(m)) transpose<T>(m.slice(rows), {spare, m.cols, n, n});
    return room(m);
  };
  const auto out = [&](Matrix<T> row, Matrix<T> m) {
    if (!is_one_row(m)) transpose<T>({row.data, m.cols, n, n}, m.slice(rows));
  };
  const Step<T> one{in(s.gates), in(s.hidden),     in(s.h),      in(s.c),
                    room(s.out), room(s.previous), room(s.inner)};
  step_rows(cell, one, {0, 1});
  if (s.previous) out(one.gates, s.gates);
  for (const auto state :
       {&Step<T>::h, &Step<T>::c, &Step<T>::out, &Step<T>::previous, &Step<T>::inner})
    out(one.*state, s.*state);
}

// `grad_h` leaves with only the part of the gradient that does not pass through W_hh.
// The gates' gradients on the input side and the hidden side differ only for the GRU.
template <class T>
struct StepBackward {
  Matrix<const T> gates, previous, inner, grad_out;
  Matrix<T> grad_h, grad_c, grad_gates, grad_hidden;
};

template <class T>
void step_backward(Cell cell, const StepBackward<T>& given, Range rows) {
  using V = Vec<T>;
  const StepBackward<T> s = given;
  const Index units = s.grad_h.cols;
  const auto gate = [=](Index i, Index row, auto at) { return at.load(s.gates[row] + i * units); };
  const auto put = [=](T* to, auto at, auto... grads) {
    ((at.store(to, grads), to += units), ...);
  };
  const auto from_grad_h = [=](auto body) {
    for_rows<T>(rows, {0, units}, [=](Index row, auto at) {
      const V dh = at.load(s.grad_h[row]);
      body(s.grad_out ? dh + at.load(s.grad_out[row]) : dh, row, at);
    });
  };
  const auto sigmoid_slope = [](V y) { return y * (T(1) - y); };
  const auto tanh_slope = [](V y) { return fnma(y, y, V(1)); };

  switch (cell) {
    case Cell::lstm:
      for_rows<T>(rows, {0, units}, [=](Index row, auto at) {  // tanh(c), for the second pass
        const V i = gate(0, row, at), f = gate(1, row, at), g = gate(2, row, at);
        at.store(s.grad_gates[row], hyperbolic_tangent(fma(f, at.load(s.inner[row]), i * g)));
      });
      return from_grad_h([=](V dh, Index row, auto at) {
        const V i = gate(0, row, at), f = gate(1, row, at), g = gate(2, row, at);
        const V o = gate(3, row, at), squashed = at.load(s.grad_gates[row]);
        const V dc = fma(dh * o, tanh_slope(squashed), at.load(s.grad_c[row]));
        put(s.grad_gates[row], at, dc * g * sigmoid_slope(i),
            dc * at.load(s.inner[row]) * sigmoid_slope(f), dc * i * tanh_slope(g),
            dh * squashed * sigmoid_slope(o));
        at.store(s.grad_c[row], dc * f);
      });
    case Cell::gru:
      return from_grad_h([=](V dh, Index row, auto at) {
        const V r = gate(0, row, at), z = gate(1, row, at), n = gate(2, row, at);
        const V dn = dh * (T(1) - z) * tanh_slope(n);
        const V dr = dn * at.load(s.inner[row]) * sigmoid_slope(r);
        const V dz = dh * (at.load(s.previous[row]) - n) * sigmoid_slope(z);
        put(s.grad_gates[row], at, dr, dz, dn);
        put(s.grad_hidden[row], at, dr, dz, dn * r);
        at.store(s.grad_h[row], dh * z);
      });
    case Cell::rnn_tanh:
      return from_grad_h([=](V dh, Index row, auto at) {
        put(s.grad_gates[row], at, dh * tanh_slope(gate(0, row, at)));
      });
    case Cell::rnn_relu:
      return from_grad_h([=](V dh, Index row, auto at) {
        put(s.grad_gates[row], at, select(gate(0, row, at) <= T(0), V(0), dh));
      });
  }
}

}  // namespace fastcls::inline FASTCLS_ISA
