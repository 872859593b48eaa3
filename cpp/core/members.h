// Sharing threads among a few large pieces of work, such as the members of an ensemble.
#pragma once

#include "core/parallel.h"
#include "core/team.h"

namespace fastcls {

// What one member costs.
struct MemberCost {
  Nanoseconds work;    // on one thread
  Nanoseconds serial;  // the part of that which threads cannot share
  double regions;      // in which they share the rest
};

// Calls body(i) for each member. Threads take whole members, which keeps a member in one core's
// cache. But where that leaves most of them idle, the members go in turn and each uses them all.
template <class Body>
void parallel_members(Index members, const MemberCost& each, const Body& body) {
  const auto count = static_cast<double>(members);
  const int threads = members > 1 ? plan_tasks(count * each.work, kMaxThreads) : 1;
  const Nanoseconds shared =
      each.serial + each.regions * region_cost(threads) + (each.work - each.serial) / threads;
  if (members > 1 && (threads <= members || count * shared > each.work))
    return parallel_each(members, each.work, body);
  for (Index i = 0; i < members; ++i) body(i);
}

}  // namespace fastcls
