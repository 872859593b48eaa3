#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <limits>
#include <mutex>
#include <thread>

namespace fastcls {
namespace {

constexpr std::size_t kLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
#ifdef FASTCLS_SANITIZE
constexpr bool kCaching = false;  // exact sizes and real frees, for the sanitizer to see
#else
constexpr bool kCaching = true;
#endif
// Room for the temporaries of most training steps, and few enough entries for a linear search.
constexpr std::size_t kCachedBytes = std::size_t{512} << 20;
constexpr std::size_t kCachedBlocks = 512;
// NumPy and Python cannot empty the cache when their own allocations fail. So where memory is
// limited, the cache takes no more than this share of it.
constexpr double kCachedShare = 1.0 / 8;

// Memory from the system. While it is in use, its first cache line holds this struct and the buffer
// follows, so `release` can find the size.
struct Block {
  std::byte* start;
  std::size_t bytes;
  std::thread::id taker = std::this_thread::get_id();  // the thread that allocated it last

  bool mapped() const { return kCaching && bytes >= kHugePage / 2; }
};

// Rounds a size up to one of four steps between powers of two, so that similar requests reuse each
// other's blocks. At most a fifth of a block is unused.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

// A new block from the system. Its start is null if the system refuses.
Block obtain(std::size_t bytes) {
  Block block{nullptr, bytes};
  void* start = nullptr;
  if (!block.mapped()) {
    if (posix_memalign(&start, kLine, bytes) == 0) block.start = static_cast<std::byte*>(start);
    return block;
  }
  // Map an extra huge page and trim both ends, so that the block starts on a huge page.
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

double physical_memory() {
  static const double bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return bytes;
}

// How many more bytes the process may map under `ulimit -v` and `ulimit -d`: infinity with neither.
double address_space_left() {
  double left = std::numeric_limits<double>::infinity();
  // Each limit, and the field of /proc/self/statm that counts the pages it applies to.
  for (const auto& [resource, field] : {std::pair(RLIMIT_AS, 0), std::pair(RLIMIT_DATA, 5)}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    std::ifstream statm("/proc/self/statm");
    Index pages = 0;  // stays 0 on a system without that file
    for (int i = 0; i <= field; ++i) statm >> pages;
    left = std::min(left, static_cast<double>(limit.rlim_cur) -
                              static_cast<double>(pages * sysconf(_SC_PAGESIZE)));
  }
  return left;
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

  // The most recently freed block of this size, which is the likeliest to be in a CPU cache. One of
  // this thread's comes first, since another's would have to be fetched from that thread's core.
  // Its start is null if there is none.
  Block take(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    auto found = std::ranges::find_if(blocks_, [bytes, self = std::this_thread::get_id()](Block b) {
      return b.bytes == bytes && b.taker == self;
    });
    if (found == blocks_.end()) found = std::ranges::find(blocks_, bytes, &Block::bytes);
    if (found == blocks_.end()) {
      // Limits and free space change as the program runs. Reading them takes system calls, which
      // cost little beside touching a megabyte of new memory.
      missed_bytes_ += bytes;
      grow_if_dropped(bytes);
      if (missed_bytes_ >= kHugePage / 2) fit_to_limits();
      return {nullptr, bytes};
    }
    const Block block{found->start, bytes};
    blocks_.erase(found);
    bytes_ -= bytes;
    return block;
  }

  // Returns whether the cache kept the block.
  bool put(Block block) noexcept {
    const std::scoped_lock lock(mutex_);
    if (block.bytes > capacity_) return false;
    try {
      blocks_.push_front(block);
    } catch (const std::bad_alloc&) {
      return false;
    }
    bytes_ += block.bytes;
    trim();
    return true;
  }

  void set_memory_limit(double bytes) {
    const std::scoped_lock lock(mutex_);
    memory_limit_ = std::min(physical_memory(), bytes);
    fit_to_limits();
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    while (!blocks_.empty()) drop_oldest();
    dropped_ = {};
    wanted_ = kCachedBytes;
    capacity_ = std::min(capacity_, wanted_);
  }

 private:
  // A step whose temporaries outgrow the cache would unmap and fault in the rest each time, and
  // unmapping is serial. So the cache grows when it is asked for a block that it had no room for.
  void grow_if_dropped(std::size_t bytes) {
    const auto found = std::ranges::find(dropped_, bytes);
    if (found == dropped_.end()) return;
    *found = 0;
    wanted_ = std::max(wanted_, capacity_ + bytes);
    fit_to_limits();
  }

  void fit_to_limits() {
    missed_bytes_ = 0;
    const double room = std::min(memory_limit_, address_space_left() + static_cast<double>(bytes_));
    capacity_ = static_cast<std::size_t>(
        std::clamp<double>(kCachedShare * room, 0, static_cast<double>(wanted_)));
    trim();
  }

  void trim() {
    while (blocks_.size() > kCachedBlocks) drop_oldest();
    while (bytes_ > capacity_) {
      if (blocks_.back().mapped()) dropped_.at(drops_++ % dropped_.size()) = blocks_.back().bytes;
      drop_oldest();
    }
  }

  void drop_oldest() {
    bytes_ -= blocks_.back().bytes;
    discard(blocks_.back());
    blocks_.pop_back();
  }

  std::mutex mutex_;
  std::deque<Block> blocks_;  // newest first
  std::size_t bytes_ = 0, capacity_ = kCachedBytes;
  std::size_t wanted_ = kCachedBytes;       // the capacity, where the limits allow it
  std::array<std::size_t, 128> dropped_{};  // the sizes of the latest blocks that had no room
  std::size_t drops_ = 0;
  std::size_t missed_bytes_ = 0;  // asked for and not found since the limits were last read
  double memory_limit_ = physical_memory();
};

// One thread's 2 MB of scratch memory: enough for a packed block of a matrix product together with
// a recurrent layer's packed weights. `push` returns null for a request that does not fit.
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
  if (!block.start) {
    empty_cache();
    constexpr Index kLargestPage = 64 << 10;  // the request alone may fit where its class does not
    const auto whole_pages = round_up(static_cast<Index>(bytes + kLine), kLargestPage);
    block = obtain(std::min<std::size_t>(size, whole_pages));
  }
  if (!block.start) throw OutOfMemory(static_cast<double>(bytes));
  new (block.start) Block(block);
  return block.start + kLine;
}

void release(void* buffer) noexcept {
  const Block block = *reinterpret_cast<Block*>(static_cast<std::byte*>(buffer) - kLine);
  if (!kCaching || !Cache::instance().put(block)) discard(block);
}

void empty_cache() { Cache::instance().clear(); }

void set_memory_limit(double bytes) { Cache::instance().set_memory_limit(bytes); }

}  // namespace fastcls
