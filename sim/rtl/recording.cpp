#include "sim/rtl/recording.hpp"

#include <nlohmann/json.hpp>

#include <utility>

#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "support/error.hpp"

namespace ipusim::rtl {
namespace {

using nlohmann::json;

/// Version 2 has the same fields as version 1, and more forms of request.
constexpr int format_version = 2;
constexpr size_t max_line_bytes = 1 << 30;
constexpr size_t flush_bytes = 1 << 16;

void require(bool holds, std::string_view what) {
  if (!holds) throw InputError("{}", what);
}

/// The library alone would convert a fraction or a negative number without complaint.
int64_t whole(const json& value, int64_t most) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > static_cast<uint64_t>(most))
    throw InputError("expected a whole number from 0 to {}", most);
  return value.get<int64_t>();
}

template <typename Word>
std::vector<Word> words_in(const json& list) {
  constexpr int64_t largest = (int64_t{1} << (8 * sizeof(Word))) - 1;
  std::vector<Word> words;
  for (const json& word : list.get_ref<const json::array_t&>())
    words.push_back(static_cast<Word>(whole(word, largest)));
  return words;
}

}  // namespace

void RecordWriter::flag(const char* name, bool value) { line_[name] = value; }
void RecordWriter::number(const char* name, int64_t value) { line_[name] = value; }
void RecordWriter::words(const char* name, const std::vector<uint32_t>& values) { line_[name] = values; }
void RecordWriter::bytes(const char* name, const std::vector<std::byte>& values) { line_[name] = values; }
void RecordWriter::table(const char* name, const Table& rows) { line_[name] = rows; }

bool RecordReader::has(const char* name) const { return line_.contains(name); }

bool RecordReader::flag(const char* name) const { return line_.at(name).get<bool>(); }
int64_t RecordReader::number(const char* name, int64_t most) const { return whole(line_.at(name), most); }
std::vector<uint32_t> RecordReader::words(const char* name) const { return words_in<uint32_t>(line_.at(name)); }
std::vector<std::byte> RecordReader::bytes(const char* name) const { return words_in<std::byte>(line_.at(name)); }

Table RecordReader::table(const char* name, std::initializer_list<int64_t> most) const {
  Table rows;
  for (const json& given : line_.at(name).get_ref<const json::array_t&>()) {
    std::vector<int64_t>& row = rows.emplace_back();
    for (const int64_t limit : most) row.push_back(whole(given.at(row.size()), limit));
  }
  return rows;
}

void RecordReader::require(bool holds, std::string_view complaint) { rtl::require(holds, complaint); }

Recorder::Recorder(std::filesystem::path path, const char* block, const Machine& machine)
    : path_(std::move(path)),
      unwritten_(json{{"ipusim_recording", format_version}, {"block", block}, {"machine", to_yaml(machine)}}.dump() +
                 '\n') {
  std::ofstream(path_).close();
  flush();
}

void Recorder::add(const std::function<void(RecordWriter&)>& write_request, Cycles cycle,
                   const blocks::Response& response) {
  json line = json::object();
  RecordWriter writer(line);
  write_request(writer);
  line.update({{"cycle", cycle.value}, {"time", response.time}, {"data", response.data}});
  unwritten_ += line.dump() + '\n';
  if (unwritten_.size() >= flush_bytes) flush();
}

void Recorder::flush() {
  std::ofstream file(path_, std::ios::app);
  if (!(file << std::exchange(unwritten_, {}) << std::flush))
    throw InputError("cannot write {}: {}", path_.string(), errno_text());
}

bool Recording::read_line(const std::function<void(const json&)>& action) {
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
    require(whole(header.at("ipusim_recording"), INT32_MAX) <= format_version, "it has the format of a newer ipusim");
    block_ = header.at("block").get<std::string>();
    machine_ = parse_machine(header.at("machine").get<std::string>(), "its machine");
    // A file from elsewhere must not name plug-ins to load here.
    machine_.setup = {};
  });
  if (!has_header) throw InputError("cannot read {}: {}", name_, file_.eof() ? "it is empty" : errno_text());
}

bool Recording::next(const std::function<void(const RecordReader&)>& read_request, Cycles& cycle,
                     blocks::Response& response) {
  return read_line([&](const json& line) {
    const RecordReader record(line);
    read_request(record);
    cycle = Cycles{record.number("cycle", last_recorded_cycle)};
    response = {record.number("time", last_recorded_cycle), record.words("data")};
  });
}

}  // namespace ipusim::rtl
