#pragma once

#include "bindings/call.h"
#include "kernels/recurrent.h"

namespace fastcls {

Cell parse_cell(const Check& check, std::string_view name);

// Where each step starts among so many packed rows, and where the last one ends.
std::vector<Index> step_starts(const Check& check, Array& batch_sizes, Index rows);

}  // namespace fastcls
