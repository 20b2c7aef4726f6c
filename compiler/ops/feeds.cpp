#include "compiler/ops/feeds.hpp"

#include <algorithm>

#include "runtime/feeds/queue_streams.hpp"

namespace ipusim::compiler {
namespace {

/// Declares a queue's streams at its first use, and finds them later.
std::vector<Stream> streams_for(Graph& graph, const std::vector<StreamInfo>& members) {
  const StreamInfo& first = members.front();
  const std::vector<StreamInfo>& declared = graph.root().module().streams;
  std::vector<Stream> streams;
  for (uint32_t index = 0; index < declared.size(); ++index) {
    if (declared[index].queue == first.queue && declared[index].to_host == first.to_host)
      streams.push_back({&graph.root(), index});
  }
  if (streams.empty()) {
    for (const StreamInfo& member : members) streams.push_back(graph.stream(member));
  }
  const auto same = [&](Stream stream, const StreamInfo& member) {
    return declared[stream.index].name == member.name && declared[stream.index].type == member.type;
  };
  if (!std::ranges::equal(streams, members, same))
    throw InputError("queue '{}' already carries other members or types", first.queue);
  return streams;
}

LoopBody fed(Graph& graph, const InfeedQueue& queue, const LoopBody& body) {
  return [&](Tensors arguments) {
    for (const Tensor& member : dequeue(graph, queue).members) arguments.push_back(member);
    return body(arguments);
  };
}

}  // namespace

Feed<Tensor> dequeue(Graph& graph, const InfeedQueue& queue) {
  check_replication_factor(queue.name(), queue.replication_factor(), graph.replicas());
  Feed<Tensor> element;
  element.suffixes = queue.streams().suffixes;
  for (const Stream stream : streams_for(graph, queue.streams().members))
    element.members.push_back(graph.host_load(stream));
  return element;
}

void enqueue(const OutfeedQueue& queue, const Feed<Tensor>& values) {
  if (std::ranges::none_of(values.members, &Tensor::elements))
    throw InputError("nothing with elements is enqueued on '{}'", queue.name());
  Graph& graph = values[0].graph();
  check_replication_factor(queue.name(), queue.replication_factor(), graph.replicas());
  for (const StreamInfo& stream : graph.root().module().streams) {
    if (stream.to_host && !stream.queue.empty() && stream.queue != queue.name()) {
      throw InputError(
          "there can be one outfeed queue per graph, and this has '{}' and '{}'; enqueue a tuple or dict on one",
          stream.queue, queue.name());
    }
  }
  constexpr uint32_t depth = 3;
  std::vector<StreamInfo> members;
  for (size_t i = 0; i < values.members.size(); ++i) {
    members.push_back({.name = queue.name() + values.suffixes.at(i),
                       .type = values[i].type(),
                       .to_host = true,
                       .depth = depth,
                       .queue = queue.name()});
  }
  const std::vector<Stream> streams = streams_for(graph, members);
  for (size_t i = 0; i < streams.size(); ++i) graph.host_store(streams[i], values[i]);
}

Tensors repeat(Graph& graph, int64_t count, const Tensors& initial, const InfeedQueue& queue, const LoopBody& body) {
  return repeat(graph, count, initial, fed(graph, queue, body));
}

Tensors repeat(Tensor count, const Tensors& initial, const InfeedQueue& queue, const LoopBody& body) {
  return repeat(count, initial, fed(count.graph(), queue, body));
}

void check_replicas_communicate(const Module& module) {
  const auto queued =
      std::ranges::find_if(module.streams, [](const StreamInfo& stream) { return !stream.queue.empty(); });
  if (module.replicas == 1 || queued == module.streams.end()) return;
  if (std::ranges::any_of(module.nodes, [](const Node& node) { return node.as<Collective>() != nullptr; })) return;
  throw InputError(
      "the {} replicas that use queue '{}' never communicate; add a collective, or set the option "
      "allow_independent_replicas",
      module.replicas, queued->queue);
}

}  // namespace ipusim::compiler
