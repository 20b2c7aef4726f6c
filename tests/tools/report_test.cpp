// `ipusim report`, and the pages of a profile and of a sweep in a browser.

#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>

#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"
#include "tools/sweep/findings.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::IsEmpty;

json small_profile() {
  return json::parse(R"({
    "format": "ipusim profile", "version": 1, "name": "<i>model</i>.onnx",
    "machine": {"name": "small", "tiles": 4, "tiles_per_column": 2, "tile_bytes": 8192, "clock": 1000000000,
                "peak_flops_f32": 1.28e11, "peak_flops_f16": 5.12e11, "peak_exchange_bytes": 1.6e10},
    "cycles": {"total": 1000, "compute": 500, "exchange": 200, "sync": 50, "host": 250},
    "exchange_bytes": 2048, "link_bytes": 0,
    "ops": [{"name": "<!--<script>", "chip": 0, "compute": 0, "exchange": 0, "sync": 0, "host": 250,
             "flops": 0, "exchange_bytes": 0, "link_bytes": 0},
            {"name": "</script><b>", "chip": 0, "compute": 500, "exchange": 200, "sync": 50, "host": 0,
             "flops": 30000, "exchange_bytes": 2048, "link_bytes": 0}],
    "chips": [{
      "steps": [{"op": 0, "kind": "host", "runs": 1, "compute": 0, "exchange": 0, "sync": 0, "host": 250,
                 "tiles": 3, "flops": 0, "exchange_bytes": 0, "link_bytes": 0},
                {"op": 1, "kind": "exchange", "runs": 1, "compute": 0, "exchange": 200, "sync": 50, "host": 0,
                 "tiles": 3, "flops": 0, "exchange_bytes": 2048, "link_bytes": 0},
                {"op": 1, "kind": "compute", "runs": 1, "compute": 500, "exchange": 0, "sync": 0, "host": 0,
                 "tiles": 3, "flops": 30000, "exchange_bytes": 0, "link_bytes": 0}],
      "timeline": [[0, 250, 3, 0], [250, 50, 2, 1], [300, 200, 1, 1], [500, 500, 0, 2]],
      "timeline_complete": true,
      "tiles": {"compute": [100, 500, 300], "exchange": [200, 100, 0], "received_bytes": [1024, 1024, 0],
                "code_bytes": [1024, 1024, 1024], "peak_bytes": [2048, 3072, 4096]},
      "memory": [[[0, 1024], [2, 0]], [[1, 2048]], [[2, 3072]]]}]})");
}

std::string folder_with(const std::string& name, const std::string& content) {
  std::filesystem::create_directories(scratch(name));
  scratch_file(name + "/profile.json", content);
  return scratch(name);
}

std::string page_of(const json& profile, const Words& options = {}) {
  Words arguments = {"report", folder_with("a", profile.dump())};
  arguments.insert(arguments.end(), options.begin(), options.end());
  const Finished run = ipusim(arguments);
  EXPECT_EQ(run.status, 0) << run.err;
  return content_of(scratch("a/report.html"));
}

/// What a probe can use. Frames are drawn at once, as the browser quits before it would draw another.
constexpr const char* probe_tools = R"(
  const queued = [];
  window.requestAnimationFrame = draw => queued.push(draw);
  const one = selector => document.querySelector(selector);
  const text = selector => one(selector).textContent;
  const cells = row => [...document.querySelectorAll(row + ' td')].map(cell => cell.textContent);
  const fire = (selector, event) => { one(selector).dispatchEvent(event); queued.splice(0).forEach(draw => draw()); };
  const click = selector => fire(selector, new MouseEvent('click'));
  const enter = (selector, value, type) => { one(selector).value = value; fire(selector, new Event(type)); };
  const at = (selector, x, y) => {
    const box = one(selector).getBoundingClientRect();
    return {clientX: box.left + x * box.width, clientY: box.top + y * box.height};
  };
  const hover = (selector, x, y) => {
    fire(selector, new MouseEvent('mousemove', at(selector, x, y)));
    return text('#tip');
  };
  const pixels = (selector, rgb) => {
    const {width, height} = one(selector), copy = new OffscreenCanvas(width, height).getContext('2d');
    copy.drawImage(one(selector), 0, 0);
    const {data} = copy.getImageData(0, 0, width, height);
    const near = (_, i) => rgb.every((value, c) => Math.abs(data[4 * i + c] - value) < 3);
    return new Uint32Array(data.buffer).filter(near).length;
  };
)";

struct Visit {
  /// What the probe returned.
  json found;
  /// The page's policy makes any request, a local one too, an error here.
  Words console;
};

/// Opens the page in Chromium, and then runs `probe` in it as the body of a function.
Visit visit(const std::string& page, const std::string& probe) {
  const std::string path =
      scratch_file("probed.html",
                   fmt::format("{}<script>{{ {} const found = JSON.stringify((() => {{ {} }})());"
                               "document.body.textContent = 'FOUND ' + encodeURIComponent(found) + ' END'; }}</script>",
                               page, probe_tools, probe));
  const Finished run =
      Process({CHROMIUM, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server",
               "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr",
               "--user-data-dir=" + scratch("browser"), "--window-size=1300,900", "--dump-dom", "file://" + path})
          .wait();
  Visit result;
  Words lines;
  for (const std::string& line : boost::split(lines, run.err, boost::is_any_of("\n"))) {
    if (line.find(":CONSOLE") != std::string::npos) result.console.push_back(line);
  }
  const size_t start = run.out.find("<body>FOUND ");
  if (start == std::string::npos) throw Error("the probe did not finish: {}", run.err);
  std::string decoded;
  for (size_t i = start + 12; run.out[i] != ' '; i += run.out[i] == '%' ? 3 : 1) {
    decoded += run.out[i] == '%' ? static_cast<char>(std::stoi(run.out.substr(i + 1, 2), nullptr, 16)) : run.out[i];
  }
  result.found = json::parse(decoded);
  return result;
}

json quiet_visit(const std::string& page, const std::string& probe) {
  const Visit result = visit(page, probe);
  EXPECT_THAT(result.console, IsEmpty());
  return result.found;
}

std::string words(const json& text) { return text.get<std::string>(); }

TEST(Report, ShowsAProfileWithItsNamesAsText) {
  const json found = quiet_visit(page_of(small_profile()), R"(return {
    name: text('h1'), figures: text('#figures'), first: cells('#ops tbody tr:nth-child(1)'),
    second: cells('#ops tbody tr:nth-child(2)')[0], hovered: hover('#timeline', 0.8, 0.5),
    markup: document.querySelectorAll('b, h1 i').length, requests: performance.getEntriesByType('resource').length,
    compute: pixels('#timeline', [0x2b, 0x6f, 0xd6]), host: pixels('#timeline', [0x22, 0xa5, 0x8b]),
    dot: pixels('#roofline', [0x2b, 0x6f, 0xd6])};)");
  EXPECT_EQ(found["name"], "<i>model</i>.onnx");
  EXPECT_THAT(words(found["figures"]), Says("1 µs", "1,000 cycles", "30 GFLOP/s", "4 KiB", "exchange 20.0%"));
  EXPECT_THAT(found["first"].get<Words>(),
              ElementsAre("</script><b>", "", "750", "75.0%", "3", "compute", "40 G", "2 KiB"));
  EXPECT_EQ(found["second"], "<!--<script>");
  EXPECT_THAT(words(found["hovered"]), Says("</script><b>", "compute: 500 cycles from cycle 500"));
  EXPECT_EQ(found["markup"], 0);
  EXPECT_EQ(found["requests"], 0);
  EXPECT_NEAR(found["compute"].get<double>() / found["host"].get<double>(), 2, 0.05);
  EXPECT_GT(found["dot"], 100);
}

TEST(Report, ShowsARealProfile) {
  const Finished run = ipusim({"run", source_folder() / "examples/digits/digits.onnx", "--shape", "images=8x1x8x8",
                               "--random-inputs", "--pipeline", "2", "--profile", scratch("real")});
  ASSERT_EQ(run.status, 0) << run.err;
  const json found = quiet_visit(page_of(json::parse(content_of(scratch("real/profile.json")))),
                                 R"(
    const by = grouping => { enter('#op-grouping', grouping, 'change'); return text('#ops'); };
    const found = {layers: text('#ops'), kinds: by('kind'), ops: by('op'), figures: text('#figures'),
                   compute: pixels('#timeline', [0x2b, 0x6f, 0xd6]), energy: text('#energy'),
                   second: pixels('#power', [0xe8, 0x89, 0x0c]), hovered: hover('#power', 0.5, 0.5)};
    enter('#power-chip', 0, 'change');
    enter('#op-chip', 0, 'change');
    return {...found, without: pixels('#power', [0xe8, 0x89, 0x0c]), first: by('op')};)");
  EXPECT_THAT(words(found["layers"]), Says("Layer", "/2", "(waiting for other chips)", "Of peak", "J"));
  EXPECT_THAT(words(found["kinds"]), Says("convolution", "copy between chips", "float32"));
  EXPECT_THAT(words(found["ops"]), Says("/2/Conv"));
  EXPECT_NE(found["first"], found["ops"]);
  EXPECT_THAT(words(found["figures"]), Says("of the peak of float32", "823 mm²"));
  EXPECT_THAT(words(found["energy"]), Says("matrix", "idle", "memory 49.0%"));
  EXPECT_THAT(words(found["hovered"]), Says("Chip 0: ", "Chip 1: ", " W"));
  EXPECT_GT(found["compute"], 0);
  EXPECT_GT(found["second"], 20);
  EXPECT_EQ(found["without"], 0);
}

TEST(Report, PrintsTheTablesOfBothComparedProfiles) {
  json other = small_profile();
  other["ops"][0]["module"] = "only_in_b";
  const std::string a = folder_with("a", small_profile().dump()), b = folder_with("b", other.dump());
  const std::string text = ipusim({"report", a, "--compare", b, "--by", "module"}).out;
  const size_t second = text.find(b + ":\n");
  ASSERT_NE(second, std::string::npos);
  EXPECT_THAT(text.substr(0, second), testing::AllOf(Says(a + ":\n"), testing::Not(Says("only_in_b"))));
  EXPECT_THAT(text.substr(second), Says("only_in_b"));
}

TEST(Report, NamesOfModulesStayTextInThePageAndInACsvFile) {
  json profile = small_profile();
  profile["ops"][0].update({{"module", "=1+1"}, {"operator", "@<b>"}});
  profile["ops"][1].update({{"module", "<b>a,\"b\".7.c"}, {"operator", "mm"}});
  profile["chips"][0]["steps"][2].update({{"peak", "<b>peak"}, {"peak_cycles", 100}, {"energy", {{"matrix", 1e-6}}}});
  const json found = quiet_visit(page_of(profile), R"(
    return {first: cells('#ops tbody tr:nth-child(1)'), markup: document.querySelectorAll('b').length};)");
  EXPECT_THAT(found["first"].get<Words>(), testing::IsSupersetOf({"<b>a,\"b\".7", "<b>peak", "13.3%", "1 µJ"}));
  EXPECT_EQ(found["markup"], 0);
  ASSERT_EQ(ipusim({"report", scratch("a"), "--csv", scratch("rows.csv")}).status, 0);
  EXPECT_THAT(content_of(scratch("rows.csv")), Says("\n'=1+1,250,", "\n\"<b>a,\"\"b\"\".7\",750,"));
}

TEST(Report, AnErrorOrARequestWouldShowInTheConsole) {
  const Visit result =
      visit(page_of(small_profile()) + "<script>missing()</script><script src='beside.js'></script>", "return 0;");
  EXPECT_THAT(boost::join(result.console, "\n"), Says("missing is not defined", "Content Security Policy"));
}

TEST(Report, ZoomsFiltersAndStepsThroughMemory) {
  const json found = quiet_visit(page_of(small_profile()), R"(
    const seen = [];
    click('#zoom-in'); seen.push(text('#window'));
    click('#zoom-all'); seen.push(text('#window'));
    fire('#timeline', new WheelEvent('wheel', {deltaY: -400 * Math.log(4), ...at('#timeline', 0, 0.5)}));
    seen.push(text('#window'), text('#load-summary'), text('#memory-summary'), hover('#load-map', 0.1, 0.1));
    for (const step of [0, 2]) { enter('#step', step, 'input'); seen.push(text('#memory-summary')); }
    enter('#op-filter', '!--', 'input'); seen.push(cells('#ops tbody tr')[0]);
    return seen;)");
  EXPECT_THAT(found.get<Words>(),
              ElementsAre(Says("250 to 750"), Says(" 0 to 1,000"), Says(" 0 to 250"),
                          "mean 300 cycles, most 500 cycles on tile 0:1", "mean 3 KiB, most 4 KiB on tile 0:2",
                          Says("Tile 0:1", "500 cycles"), "mean 1.33 KiB, most 2 KiB on tile 0:0",
                          "mean 2.67 KiB, most 4 KiB on tile 0:2", "<!--<script>"));
}

TEST(Report, ComparesOpByOp) {
  json other = small_profile();
  other["name"] = "other.onnx";
  other["ops"][0]["name"] = "__proto__";
  other["ops"][1]["exchange"] = other["chips"][0]["steps"][1]["exchange"] = other["cycles"]["exchange"] = 50;
  other["cycles"]["total"] = 850;
  const json found = quiet_visit(page_of(small_profile(), {"--compare", folder_with("\"b\"", other.dump())}), R"(
    const found = {total: cells('#compared-totals tr:nth-child(2)'), ops: cells('#compared-ops tbody tr')};
    one('#shown').selectedIndex = 1; fire('#shown', new Event('change'));
    return {...found, shown: text('h1'), legend: text('#compared')};)");
  EXPECT_THAT(found["total"].get<Words>(), ElementsAre("Cycles", "1,000", "850", "−150 (−15.0%)"));
  EXPECT_THAT(found["ops"].get<Words>(),
              ElementsAre("<!--<script>", "", "250", "absent", "−250 (−100.0%)", "__proto__", "", "absent", "250",
                          "+250", "</script><b>", "", "750", "600", "−150 (−20.0%)"));
  EXPECT_EQ(found["shown"], "other.onnx");
  EXPECT_THAT(words(found["legend"]), Says("\"b\"/profile.json"));
}

TEST(Report, ShowsARunThatDidNothing) {
  json profile = small_profile();
  for (json& cycles : profile["cycles"]) cycles = 0;
  json& chip = profile["chips"][0];
  profile["ops"] = chip["steps"] = chip["timeline"] = chip["memory"] = json::array();
  for (json& values : chip["tiles"]) values = json::array();
  const json found = quiet_visit(page_of(profile), "hover('#memory-chart', 0.5, 0.5); return text('main');");
  EXPECT_THAT(words(found), Says("0 cycles", "No tile is used"));
  EXPECT_THAT(words(found), testing::Not(testing::ContainsRegex("NaN|undefined|Infinity")));
}

TEST(Report, DrawsTheLongestTimelineOfSeveralChips) {
  json profile = small_profile();
  json& chip = profile["chips"][0];
  chip["timeline"] = json::array();
  for (int i = 0; i < 100'000; ++i) chip["timeline"].push_back({10 * i, 10, i % 4, i % 3});
  chip["timeline_complete"] = false;
  profile["chips"].push_back(small_profile()["chips"][0]);
  const json found = quiet_visit(page_of(profile), R"(
    let quickest = Infinity;
    for (let i = 0; i < 5; ++i) {
      const start = performance.now();
      click('#zoom-all');
      quickest = Math.min(quickest, performance.now() - start);
    }
    enter('#tile-chip', 1, 'change');
    return {quickest, window: text('#window'), note: text('#timeline-note'), load: text('#load-summary')};)");
  EXPECT_LT(found["quickest"], 500) << "milliseconds";
  EXPECT_THAT(words(found["window"]), Says("0 to 1,000,000"));
  EXPECT_THAT(words(found["note"]), Says("chip 0 holds only part"));
  EXPECT_THAT(words(found["load"]), Says("tile 1:1"));
}

TEST(Report, ReadsAProfileAsAnEditorSavesIt) {
  const std::string saved = "\xef\xbb\xbf" + boost::replace_all_copy(small_profile().dump(2), "\n", "\r\n");
  const Finished run =
      ipusim({"report", folder_with("a", saved) + "/profile.json", "-o", scratch("page.html"), "--json"});
  EXPECT_EQ(json::parse(run.out)["report"], scratch("page.html"));
  EXPECT_THAT(words(quiet_visit(content_of(scratch("page.html")), "return text('#figures');")), Says("1,000 cycles"));
}

/// Two widths by three names. The second name fails at the first width, which leaves a gap in that width's line.
sweep::Results small_sweep() {
  using sweep::Axis;
  using Status = sweep::Row::Status;
  sweep::Results results{
      {.name = "<i>grid</i>.yaml",
       .axes = {{Axis::Role::config, "config", {{"small"}}},
                {Axis::Role::parameter, "width", {{"8"}, {"16"}}},
                {Axis::Role::parameter, "<b>name", {{"<!--<script>"}, {"</script><b>"}, {"\xff"}}}}}};
  results.points = list_points(results.sweep);
  for (const double cycles : {1500, 0, 3000, 2000, 4000, 1'000'000}) {
    results.rows.push_back({Status::ok,
                            "",
                            {{"cycles", cycles},
                             {"compute_cycles", cycles},
                             {"seconds", cycles * 1e-9},
                             {"max_tile_bytes", cycles == 1500 ? 10 << 10 : 18 << 10}}});
  }
  results.rows[1] = {Status::failed, "<b>too large"};
  return results;
}

TEST(SweepPage, ShowsItsPointsWithTheirNamesAsText) {
  const json found = quiet_visit(results_page(small_sweep()), R"(
    const all = selector => [...document.querySelectorAll(selector)].map(each => each.textContent);
    return {header: text('header'), sections: all('h2'), plots: all('#pareto + section h3'),
            legend: all('#pareto + section .legend span'), first: cells('#table tbody tr:nth-child(1)'),
            failed: cells('#table tbody tr:nth-child(2)'), markup: document.querySelectorAll('b, h1 i').length,
            requests: performance.getEntriesByType('resource').length};)");
  EXPECT_THAT(words(found["header"]), Says("<i>grid</i>.yaml", "config=small", "5 of 6 points"));
  EXPECT_THAT(found["sections"].get<Words>(), ElementsAre("Pareto front", "By width", "By <b>name", "Points"));
  EXPECT_THAT(found["plots"].get<Words>(), ElementsAre("Simulated time (logarithmic)", "Fullest tile"));
  EXPECT_THAT(found["legend"].get<Words>(),
              ElementsAre("<b>name=<!--<script>", "<b>name=</script><b>", "<b>name=\ufffd"));
  EXPECT_THAT(found["first"].get<Words>(), ElementsAre("8", "<!--<script>", "", "1,500", "1.5 µs", "10 KiB"));
  EXPECT_THAT(found["failed"].get<Words>(), ElementsAre("8", "</script><b>", "failed: <b>too large"));
  EXPECT_EQ(found["markup"], 0);
  EXPECT_EQ(found["requests"], 0);
}

TEST(SweepPage, JoinsNumbersWithLinesButNotCategories) {
  const json found = quiet_visit(results_page(small_sweep()), R"(
    const plotOf = section => `#pareto ${section} .plots div:nth-child(2) canvas`;
    const widths = plotOf('+ section'), names = plotOf('+ section + section'), width = one(names).clientWidth;
    // The first point is in the first of three slots, and half way up a scale that ends at 20 KiB.
    return {hovered: hover(names, (86 + (width - 86) / 6) / width, (10 + 199 / 2) / 235),
            apart: pixels(names, [0xe8, 0x89, 0x0c]), joined: pixels(widths, [0x22, 0xa5, 0x8b])};)");
  EXPECT_THAT(words(found["hovered"]), Says("10 KiB", "<b>name=<!--<script>", "width=8"));
  EXPECT_THAT(found["apart"].get<int>(), testing::AllOf(testing::Gt(30), testing::Lt(130)));
  EXPECT_GT(found["joined"], 200);
}

TEST(SweepPage, ShowsTheFrontOfAnyTwoFigures) {
  sweep::Results results = small_sweep();
  const std::array energies = {9, 0, 7, 8, 8, 1};
  for (size_t i = 0; i < energies.size(); ++i) {
    if (energies[i] != 0) results.rows[i].figures["energy"] = energies[i];
  }
  results.rows[5].status = sweep::Row::Status::excluded;
  results.rows[0].warning = "too hot";
  const json found = quiet_visit(results_page(results), R"(
    const front = () => [...document.querySelectorAll('#front-table tbody tr')].map(row => row.cells[3].textContent);
    const found = {first: front(), legend: text('#front-legend'), warnings: text('#warnings'),
                   excluded: pixels('#front', [0xb8, 0xc0, 0xcc])};
    enter('#front-x', 'max_tile_bytes', 'change');
    return {...found, second: front(), markup: document.querySelectorAll('b').length};)");
  EXPECT_THAT(found["first"].get<Words>(), ElementsAre("1,500", "2,000", "3,000"));
  EXPECT_THAT(pareto_front(results), ElementsAre(0, 3, 2));
  EXPECT_THAT(found["second"].get<Words>(), ElementsAre("1,500"));
  EXPECT_THAT(words(found["legend"]), Says("<b>name=</script><b>"));
  EXPECT_THAT(words(found["warnings"]), Says("in 1 of the points a chip draws more"));
  EXPECT_GT(found["excluded"], 5);
  EXPECT_EQ(found["markup"], 0);
}

TEST(SweepPage, GivesTiedKeysOneColumn) {
  sweep::Results results = small_sweep();
  auto& axes = results.sweep.axes;
  axes.resize(1);
  axes.push_back({sweep::Axis::Role::parameter, "tiles", {{"4"}, {"4"}, {"8"}}});
  axes.push_back({sweep::Axis::Role::parameter, "memory", {{"1"}, {"2"}, {"1"}}});
  axes.push_back({sweep::Axis::Role::parameter, "banks", {{"5"}, {"6"}, {"7"}}});
  for (sweep::Axis& axis : std::span(axes).subspan(1)) axis.tie = 1;
  results.points = list_points(results.sweep);
  results.rows.resize(3);
  const json found = quiet_visit(results_page(results), R"(
    return {head: text('#table th'), last: cells('#table tbody tr:nth-child(3)')[0],
            all: one('#table tbody tr:nth-child(3) td').title, sections: document.querySelectorAll('.by-axis').length};)");
  EXPECT_EQ(found["head"], "tiles / memory (+1 tied)");
  EXPECT_EQ(found["last"], "8 / 1");
  EXPECT_EQ(found["all"], "tiles=8\nmemory=1\nbanks=7");
  EXPECT_EQ(found["sections"], 1);
}

TEST(SweepPage, ShowsASweepWithNoResultYet) {
  sweep::Results results = small_sweep();
  std::ranges::fill(results.rows, sweep::Row());
  const std::string shown = words(quiet_visit(results_page(results), "return text('header') + text('main');"));
  EXPECT_THAT(shown, Says("0 of 6 points", "pending"));
  EXPECT_THAT(shown, testing::Not(testing::ContainsRegex("NaN|undefined|By width")));
}

TEST(Charts, PutTicksAtRoundValuesOfTheUnit) {
  const json found = quiet_visit(results_page(small_sweep()), R"(
    const labels = (values, quantity) => scaleToFit(values, quantity).ticks(5).map(x => withUnit(x, quantity)).join();
    return [labels([11000, 17500], BYTES), labels([2e-7, 3e-4], SECONDS), labels([0], BYTES),
            linearScale(250, 750).ticks(3).join(), slotScale(1).ticks(9).join(), String(slotScale(4).value(1))];)");
  EXPECT_THAT(found.get<Words>(), ElementsAre("0 B,5 KiB,10 KiB,15 KiB,20 KiB", "100 ns,1 µs,10 µs,100 µs,1 ms",
                                              "0 B,0.2 B", "400,600", "0", "3"));
}

std::string refusal_of(const std::string& content) {
  const Finished run = ipusim({"report", folder_with("bad", content)});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, Says("bad/profile.json"));
  EXPECT_FALSE(std::filesystem::exists(scratch("bad/report.html")));
  return run.err;
}

TEST(Report, RefusesWhatIsNotAProfile) {
  const std::string whole = small_profile().dump(1);
  EXPECT_THAT(refusal_of(""), Says("not valid JSON"));
  EXPECT_THAT(refusal_of(whole.substr(0, 200)), Says("not valid JSON", "line", "column"));
  EXPECT_THAT(refusal_of(whole + '\0' + "more"), Says("NUL"));
  EXPECT_THAT(refusal_of(std::string(1'000'000, '[')), Says("nested deeper"));
  EXPECT_THAT(refusal_of(R"({"traceEvents": []})"), Says("not a profile"));
  EXPECT_THAT(ipusim({"report", scratch("")}).err, Says("cannot open", "profile.json"));
  std::filesystem::resize_file(scratch("bad/profile.json"), size_t{257} << 20);
  EXPECT_THAT(ipusim({"report", scratch("bad")}).err, Says("larger than the limit"));
}

TEST(Report, NamesThePlaceOfAMistake) {
  const auto with = [](const std::string& pointer, const json& value) {
    json profile = small_profile();
    profile[json::json_pointer(pointer)] = value;
    return refusal_of(profile.dump());
  };
  EXPECT_THAT(with("/version", 2), Says("version 2", "newer ipusim"));
  EXPECT_THAT(with("/machine", json::object()), Says("machine has no 'name'"));
  EXPECT_THAT(with("/machine/clock", 0), Says("machine.clock must be a number above 0"));
  EXPECT_THAT(with("/cycles/sync", 51), Says("add up to 1001"));
  EXPECT_THAT(with("/ops/1/compute", "500"), Says("ops[1].compute must be a number"));
  EXPECT_THAT(with("/chips/0/steps/2/op", 2), Says("chips[0].steps[2].op", "2 ops"));
  EXPECT_THAT(with("/chips/0/timeline/3/0", 1), Says("timeline[3] starts earlier"));
  EXPECT_THAT(with("/chips/0/timeline/0/2", -1), Says("timeline[0][2]", "4 phases"));
  EXPECT_THAT(with("/chips/0/tiles/code_bytes", {1, 2}), Says("code_bytes has 2 entries, but must have 3"));
  EXPECT_THAT(with("/chips/0/steps/1/energy", 3), Says("steps[1].energy must be an object"));
  EXPECT_THAT(with("/energy", {{"total", 1}}), Says("has no 'area_mm2'"));
  EXPECT_THAT(with("/chips/0/memory/0/1/0", 9), Says("memory[0][1][0]"));
}

TEST(Report, NeverReplacesItsProfile) {
  const std::string profile = folder_with("a", small_profile().dump()) + "/profile.json";
  EXPECT_THAT(ipusim({"report", scratch("a"), "-o", profile}).err, Says("would replace the profile"));
  EXPECT_EQ(content_of(profile), small_profile().dump());
}

}  // namespace
}  // namespace ipusim::test
