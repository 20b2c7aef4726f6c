#include "tools/sweep/remote_workers.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "support/error.hpp"
#include "tools/sweep/point_keys.hpp"

namespace ipusim::sweep {

using Json = nlohmann::json;

RemoteWorker::~RemoteWorker() { job_.send(channel_, rank_, "null"); }

Row RemoteWorker::run(const Point& point, const std::string& key) {
  job_.send(channel_, rank_, Json({{"choices", point.choices}, {"key", key}}).dump());
  const Json reply = Json::parse(job_.receive(channel_, rank_));
  if (reply.is_null()) throw InputError("rank {} has another sweep, model, machine or ipusim than rank 0", rank_);
  Row row{reply.at("status").get<Row::Status>()};
  reply.at("reason").get_to(row.reason);
  reply.at("figures").get_to(row.figures);
  reply.at("warning").get_to(row.warning);
  reply.at("was_refused").get_to(row.was_refused);
  reply.at("reused_executable").get_to(row.reused_executable);
  return row;
}

void work_for_rank_zero(Job& job, int channel, const Sweep& sweep, const Runner& runner) {
  PointKeys keys(runner.program);
  const auto is_on_axis = [](size_t choice, const Axis& axis) { return choice < axis.values.size(); };
  for (Json request; !(request = Json::parse(job.receive(channel, 0))).is_null();) {
    Json reply;
    if (const Choices choices = request.at("choices");
        std::ranges::equal(choices, sweep.axes, is_on_axis) &&
        keys.of(point_at(sweep, choices)) == request.at("key").get<std::string>()) {
      const Row row = runner.run(point_at(sweep, choices));
      reply = {{"status", row.status},           {"reason", row.reason},
               {"figures", row.figures},         {"warning", row.warning},
               {"was_refused", row.was_refused}, {"reused_executable", row.reused_executable}};
    }
    job.send(channel, 0, reply.dump(-1, ' ', false, Json::error_handler_t::replace));
    job.flush(channel, 0);
  }
}

}  // namespace ipusim::sweep
