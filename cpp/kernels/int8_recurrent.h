// A recurrent layer from zero states, with int8 products. recurrent.h describes the rows.
#pragma once

#include "kernels/int8_linear.h"
#include "kernels/recurrent.h"

namespace fastcls {

// Both weights have a group for each direction. The second direction runs in reverse.
struct Int8Recurrent {
  Cell cell;
  Ids starts;
  Matrix<const float> x;  // (R, I)
  int8::Weights input, hidden;
  Matrix<float> out;  // (R, directions * H)
};

}  // namespace fastcls
