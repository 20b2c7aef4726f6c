#include "sim/rtl/recording.hpp"

#include <nlohmann/json.hpp>

#include "sim/chip/pattern.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "support/error.hpp"

namespace ipusim::rtl {
namespace {

using nlohmann::json;

constexpr int format_version = 1;
constexpr size_t max_line_bytes = 1 << 30;
constexpr size_t flush_bytes = 1 << 16;
constexpr int64_t last_cycle = int64_t{1} << 60;

void require(bool holds, std::string_view what) {
  if (!holds) throw InputError("{}", what);
}

/// The library would take any number for any other.
int64_t whole(const json& value, int64_t most = std::numeric_limits<uint32_t>::max()) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > static_cast<uint64_t>(most))
    throw InputError("expected a whole number from 0 to {}", most);
  return value.get<int64_t>();
}

template <typename Word>
void read_words(const json& list, std::vector<Word>& words) {
  for (const json& word : list.get_ref<const json::array_t&>())
    words.push_back(static_cast<Word>(whole(word, (int64_t{1} << 8 * sizeof(Word)) - 1)));
}

json json_of(const SyncRequest& request) {
  json arrivals = json::array();
  for (const sim::SyncArrival& arrival : request.arrivals)
    arrivals.push_back({arrival.tile.value, arrival.syncs_to_skip, arrival.time.value, arrival.set});
  return {{"starts_tiles", request.starts_tiles}, {"arrivals", arrivals}};
}

void read(const json& from, SyncRequest& request) {
  request.starts_tiles = whole(from.at("starts_tiles"));
  for (const json& arrival : from.at("arrivals").get_ref<const json::array_t&>()) {
    request.arrivals.push_back({TileId{whole(arrival.at(0))}, static_cast<uint32_t>(whole(arrival.at(1))),
                                Cycles{whole(arrival.at(2), last_cycle)},
                                static_cast<uint64_t>(whole(arrival.at(3), 1))});
  }
}

json json_of(const ExchangeRequest& request) {
  return {{"descriptor", request.descriptor}, {"message", request.message}};
}

void read(const json& from, ExchangeRequest& request) {
  read_words(from.at("descriptor"), request.descriptor);
  read_words(from.at("message"), request.message);
}

json json_of(const AmpRequest& request) {
  return {{"precision", request.precision},
          {"accumulate", request.accumulate},
          {"rows", request.rows},
          {"columns", request.columns},
          {"depth", request.depth},
          {"weight_columns", request.weight_columns},
          {"a", request.a},
          {"b", request.b},
          {"c", request.c}};
}

void read(const json& from, AmpRequest& request) {
  constexpr int64_t most = 1 << 23;
  request.precision = static_cast<isa::MatrixPrecision>(whole(from.at("precision"), 2));
  request.accumulate = from.at("accumulate").get<bool>();
  request.rows = whole(from.at("rows"), most);
  request.columns = whole(from.at("columns"), most);
  request.depth = whole(from.at("depth"), most);
  request.weight_columns = whole(from.at("weight_columns"), most);
  read_words(from.at("a"), request.a);
  read_words(from.at("b"), request.b);
  read_words(from.at("c"), request.c);
}

}  // namespace

Recorder::Recorder(std::filesystem::path path, const char* block, const Machine& machine)
    : path_(std::move(path)),
      unwritten_(json{{"ipusim_recording", format_version}, {"block", block}, {"machine", to_yaml(machine)}}.dump() +
                 '\n') {
  std::ofstream(path_).close();
  flush();
}

template <typename Request>
void Recorder::add(const Request& request, Cycles cycle, const Response& response) {
  json line = json_of(request);
  line.update({{"cycle", cycle.value}, {"time", response.time}, {"data", response.data}});
  unwritten_ += line.dump() + '\n';
  if (unwritten_.size() >= flush_bytes) flush();
}

void Recorder::flush() {
  std::ofstream file(path_, std::ios::app);
  if (!(file << std::exchange(unwritten_, {}) << std::flush))
    throw InputError("cannot write {}: {}", path_.string(), errno_text());
}

template <typename Action>
bool Recording::read_line(Action action) {
  std::string text;
  try {
    while (text.find_first_not_of(" \t\r") == std::string::npos) {
      ++line_;
      text.clear();
      if (file_.peek() == EOF) return false;
      for (char letter = 0; file_.get(letter) && letter != '\n'; text += letter)
        require(letter != '\0' && text.size() < max_line_bytes, "it is not a line of text, or is over 1 GiB");
    }
    const auto limit_depth = [](int depth, json::parse_event_t, json&) {
      return require(depth < 8, "it is nested too deeply"), true;
    };
    action(json::parse(text, limit_depth));
    return true;
  } catch (const json::exception& error) {
    throw InputError("{}:{}: not part of a recording: {}", name_, line_, error.what());
  } catch (const InputError& error) {
    throw InputError("{}:{}: {}", name_, line_, error.what());
  }
}

Recording::Recording(const std::filesystem::path& path) : name_(path), file_(path) {
  const bool has_header = read_line([&](const json& header) {
    require(header.at("ipusim_recording") == format_version, "it has the format of a newer ipusim");
    block_ = header.at("block").get<std::string>();
    machine_ = parse_machine(header.at("machine").get<std::string>(), "its machine");
    // A file from elsewhere must not name plug-ins to load here.
    machine_.setup = {};
  });
  if (!has_header) throw InputError("cannot read {}: {}", name_, file_.eof() ? "it is empty" : errno_text());
}

template <typename Request>
std::optional<Recorded<Request>> Recording::next() {
  Recorded<Request> recorded;
  const bool found = read_line([&](const json& line) {
    read(line, recorded.request);
    check(recorded.request);
    recorded.cycle = Cycles{whole(line.at("cycle"), last_cycle)};
    recorded.response.time = whole(line.at("time"), last_cycle);
    read_words(line.at("data"), recorded.response.data);
  });
  return found ? std::optional(std::move(recorded)) : std::nullopt;
}

void Recording::check(const SyncRequest& request) {
  if (request.starts_tiles != 0) active_tiles_ = request.starts_tiles;
  require(active_tiles_ >= 1 && active_tiles_ <= machine_.chip.tiles,
          "no sync has started a number of tiles that the chip has");
  for (const sim::SyncArrival& arrival : request.arrivals)
    require(arrival.tile.value < active_tiles_, "a tile is not active");
}

void Recording::check(const ExchangeRequest& request) const {
  require(!request.descriptor.empty() && request.descriptor.size() == isa::descriptor_words(request.descriptor[0]),
          "the descriptor has the wrong number of words");
  const isa::Descriptor descriptor = request.decoded();
  require(sim::is_well_formed(descriptor, machine_.tile.memory), "the descriptor is malformed");
  const sim::Extent extent = sim::extent_of(descriptor.pattern);
  require(extent.begin >= isa::memory_base && extent.end <= isa::memory_base + machine_.tile.memory,
          "the descriptor leaves tile memory");
  require(descriptor.pattern.bytes() == std::ssize(request.message), "the message has not the descriptor's size");
}

void Recording::check(const AmpRequest& request) {
  const size_t rows = request.rows, columns = request.columns, depth = request.depth;
  require(rows > 0 && columns > 0 && depth > 0 && request.weight_columns >= columns &&
              request.a.size() == rows * depth && request.b.size() == depth * columns &&
              request.c.size() == rows * columns,
          "the matrices have not the sizes given");
}

template void Recorder::add(const SyncRequest&, Cycles, const Response&);
template void Recorder::add(const ExchangeRequest&, Cycles, const Response&);
template void Recorder::add(const AmpRequest&, Cycles, const Response&);
template std::optional<Recorded<SyncRequest>> Recording::next();
template std::optional<Recorded<ExchangeRequest>> Recording::next();
template std::optional<Recorded<AmpRequest>> Recording::next();

}  // namespace ipusim::rtl
