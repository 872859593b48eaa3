#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>

namespace fastcls {
namespace {

constexpr std::size_t kLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
// Room for the temporaries of a large training step, and few enough entries to search in order.
#ifdef FASTCLS_SANITIZE
constexpr bool kCaching = false;  // exact sizes and real frees, for the sanitizer to see
#else
constexpr bool kCaching = true;
#endif
constexpr std::size_t kCachedBytes = std::size_t{512} << 20;
constexpr std::size_t kCachedBlocks = 512;

// A copy of this sits in the cache line before the buffer that it describes.
struct Block {
  std::byte* start;
  std::size_t bytes;

  bool mapped() const { return kCaching && bytes >= kHugePage / 2; }
};

// Four classes per doubling: at most a fifth of a block is unused.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

Block obtain(std::size_t bytes) {
  Block block{nullptr, bytes};
  void* start = nullptr;
  if (!block.mapped()) {
    if (posix_memalign(&start, kLine, bytes) == 0) block.start = static_cast<std::byte*>(start);
    return block;
  }
  // Map a huge page too many and trim both ends, so that the block starts on a huge page.
  std::size_t space = bytes + kHugePage;
  void* raw = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw == MAP_FAILED) return block;
  start = raw;
  block.start = static_cast<std::byte*>(std::align(kHugePage, bytes, start, space));
  if (start != raw) munmap(raw, bytes + kHugePage - space);
  munmap(block.start + bytes, space - bytes);
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void discard(Block block) {
  if (block.mapped()) {
    munmap(block.start, block.bytes);
  } else {
    std::free(block.start);
  }
}

class Cache {
 public:
  // Never destroyed: arrays can outlive the static destructors.
  static Cache& instance() {
    static Cache* const cache = [] {
      const auto unlock = [] { instance().mutex_.unlock(); };
      pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
      return new Cache;
    }();
    return *cache;
  }

  // The most recently freed block of this size, which is the likeliest to be in a CPU cache.
  Block take(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(blocks_, bytes, &Block::bytes);
    if (found == blocks_.end()) return {nullptr, bytes};
    const Block block = *found;
    blocks_.erase(found);
    bytes_ -= bytes;
    return block;
  }

  void put(Block block) {
    const std::scoped_lock lock(mutex_);
    blocks_.push_front(block);
    bytes_ += block.bytes;
    while (bytes_ > kCachedBytes || blocks_.size() > kCachedBlocks) drop_oldest();
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    while (!blocks_.empty()) drop_oldest();
  }

 private:
  void drop_oldest() {
    bytes_ -= blocks_.back().bytes;
    discard(blocks_.back());
    blocks_.pop_back();
  }

  std::mutex mutex_;
  std::deque<Block> blocks_;  // newest first
  std::size_t bytes_ = 0;
};

double physical_memory() {
  static const double bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return bytes;
}

// Large enough for a packed block of a matrix product beside a recurrent layer's weights.
class ScratchStack {
 public:
  ScratchStack() = default;
  ~ScratchStack() {
    if (block_.start) discard(block_);
  }
  ScratchStack(const ScratchStack&) = delete;
  ScratchStack& operator=(const ScratchStack&) = delete;

  void* push(double bytes) {
    if (!kCaching || bytes > static_cast<double>(std::min(kHugePage / 2, kHugePage - used_)))
      return nullptr;
    if (!block_.start) block_ = obtain(kHugePage);
    if (!block_.start) return nullptr;
    return block_.start + std::exchange(used_, used_ + round_up(static_cast<Index>(bytes), kLine));
  }
  void pop(void* top) { used_ = static_cast<std::byte*>(top) - block_.start; }

 private:
  Block block_{};
  std::size_t used_ = 0;
};
thread_local ScratchStack scratch_stack;

}  // namespace

ScratchBytes::ScratchBytes(double bytes)
    : data_(scratch_stack.push(bytes)), stacked_(data_ != nullptr) {
  if (stacked_) return;
  check_size(bytes);
  data_ = allocate(static_cast<std::size_t>(bytes));
}

ScratchBytes::~ScratchBytes() { stacked_ ? scratch_stack.pop(data_) : release(data_); }

OutOfMemory::OutOfMemory(double bytes) {
  std::array<char, 128> text{};
  std::snprintf(text.data(), text.size(), "cannot allocate %.4g GB; this machine has %.4g GB",
                bytes / 1e9, physical_memory() / 1e9);
  message_ = text.data();
}

void check_size(double bytes) {
  if (bytes > physical_memory()) throw OutOfMemory(bytes);
}

void* allocate(std::size_t bytes) {
  const std::size_t size = kCaching ? size_class(bytes + kLine) : bytes + kLine;
  Block block = Cache::instance().take(size);
  if (!block.start) block = obtain(size);
  if (!block.start) throw OutOfMemory(static_cast<double>(bytes));
  new (block.start) Block(block);
  return block.start + kLine;
}

void release(void* buffer) noexcept {
  const Block block = *reinterpret_cast<Block*>(static_cast<std::byte*>(buffer) - kLine);
  if (kCaching && block.bytes <= kCachedBytes) {
    Cache::instance().put(block);
  } else {
    discard(block);
  }
}

void empty_cache() { Cache::instance().clear(); }

}  // namespace fastcls
