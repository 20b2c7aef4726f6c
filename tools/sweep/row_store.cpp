#include "tools/sweep/row_store.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim::sweep {

using Json = nlohmann::json;

RowStore::RowStore(std::filesystem::path folder) : folder_(std::move(folder)) { make_folder(folder_); }

Row RowStore::load(const std::string& key) const {
  constexpr size_t max_bytes = 1 << 20;
  try {
    const Json json = Json::parse(read_file(folder_ / (key + ".json"), max_bytes));
    Row row{json.at("ok").get<bool>() ? Row::Status::ok : Row::Status::failed};
    json.at("reason").get_to(row.reason);
    json.at("figures").get_to(row.figures);
    row.warning = json.value("warning", "");
    return row;
  } catch (const InputError&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
}

void RowStore::store(const std::string& key, const Row& row) const {
  if (row.status != Row::Status::ok && row.status != Row::Status::failed) return;
  Json json = {{"ok", row.status == Row::Status::ok}, {"reason", row.reason}, {"figures", row.figures}};
  if (!row.warning.empty()) json["warning"] = row.warning;
  const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  write_file(folder_ / (key + ".json"), std::array{std::as_bytes(std::span(text))});
}

}  // namespace ipusim::sweep
