#include "tools/sweep/remote_workers.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "tools/sweep/point_keys.hpp"
#include "tools/sweep/point_runner.hpp"

namespace ipusim::sweep {

using Json = nlohmann::json;

RemoteWorker::~RemoteWorker() { job_.send(channel_, rank_, "null"); }

Row RemoteWorker::run(size_t point, const std::string& key) {
  job_.send(channel_, rank_, Json({{"point", point}, {"key", key}}).dump());
  const Json reply = Json::parse(job_.receive(channel_, rank_));
  if (reply.is_null()) throw InputError("rank {} has another sweep, model, machine or ipusim than rank 0", rank_);
  Row row{reply.at("status").get<Row::Status>()};
  reply.at("reason").get_to(row.reason);
  reply.at("figures").get_to(row.figures);
  return row;
}

void work_for_rank_zero(Job& job, int channel, const std::vector<Point>& points, const std::string& program,
                        int threads) {
  PointKeys keys(program);
  for (Json request; !(request = Json::parse(job.receive(channel, 0))).is_null();) {
    Json reply;
    if (const size_t point = request.at("point");
        point < points.size() && keys.of(points[point]) == request.at("key").get<std::string>()) {
      const Row row = run_point(points[point], program, threads);
      reply = {{"status", row.status}, {"reason", row.reason}, {"figures", row.figures}};
    }
    job.send(channel, 0, reply.dump(-1, ' ', false, Json::error_handler_t::replace));
    job.flush(channel, 0);
  }
}

}  // namespace ipusim::sweep
