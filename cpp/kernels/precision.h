// The precision of a product's operands. Arrays and sums keep their type either way.
#pragma once

#include <cstdint>

namespace fastcls {

// A job with `bfloat16` may round float32 operands to it, and does so if the shapes gain from that.
// Float64 ignores it. Bindings take it from `precision_for`, which knows the processor.
enum class Precision : std::uint8_t { full, bfloat16 };

}  // namespace fastcls
