#include <algorithm>
#include <regex>
#include <set>

#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

/// Builds the example driver in the scratch folder, with one piece of its text replaced.
std::string build_plugin(const std::string& before = "", const std::string& after = "") {
  std::string source = content_of(source_folder() / "examples/driver/plugin.c");
  const size_t at = source.find(before);
  EXPECT_NE(at, std::string::npos) << before;
  source.replace(at, before.size(), after);
  scratch_file("ipusim_driver.h", content_of(source_folder() / "tools/conformance/ipusim_driver.h"));
  const Finished built =
      Process({"cc", "-std=c11", "-shared", "-fPIC", scratch_file("plugin.c", source), "-o", scratch("plugin.so")})
          .wait();
  EXPECT_EQ(built.status, 0) << built.err;
  return scratch("plugin.so");
}

Words on_small(Words options) {
  options.insert(options.begin(), {"conformance", "--config", "small"});
  return options;
}

void expect_all_pass(const Words& arguments) {
  const json results = json_of(arguments);
  for (const json& requirement : results["requirements"]) EXPECT_EQ(requirement["result"], "passed") << requirement;
  EXPECT_GE(results["passed"], 100);
}

TEST(ConformanceLong, PassesOverVfioUser) { expect_all_pass(on_small({})); }

TEST(ConformanceLong, PassesOverTlm) { expect_all_pass(on_small({"--tlm"})); }

TEST(ConformanceLong, PassesWithTheExamplePlugin) { expect_all_pass(on_small({"--driver", build_plugin()})); }

TEST(Conformance, RunsOnAServedDeviceAndSkipsWhatItLacks) {
  const Served served("ipu");
  const json results = json_of({"conformance", "--device", served.socket, "--filter", "recovery."});
  EXPECT_GE(results["passed"], 5);
  EXPECT_GE(results["skipped"], 1);
  for (const json& requirement : results["requirements"]) {
    if (requirement["name"] == "recovery.link_down") {
      EXPECT_THAT(requirement["reason"].get<std::string>(), HasSubstr("chips"));
    }
  }
}

TEST(Conformance, EachRequirementNamesAHeadingOfTheManual) {
  const std::string list = ipusim({"conformance", "--list"}).out;
  const std::regex link(R"((\w+\.md)#(\S+))");
  std::set<std::pair<std::string, std::string>> sections;
  int links = 0;
  for (std::sregex_iterator found(list.begin(), list.end(), link); found != std::sregex_iterator(); ++found, ++links)
    sections.emplace((*found)[1], (*found)[2]);
  EXPECT_EQ(links, std::ranges::count(list, '\n'));
  EXPECT_GE(links, 100);
  for (const auto& [page, anchor] : sections) {
    const std::regex heading("\n#+ `?" + std::regex_replace(anchor, std::regex("-"), "[-, ]+") + "`?\n",
                             std::regex::icase);
    EXPECT_TRUE(std::regex_search('\n' + content_of(source_folder() / "docs" / page), heading))
        << page << '#' << anchor;
  }
}

struct DriverBug {
  const char* requirement;
  const char* before;
  const char* after;
};

constexpr DriverBug driver_bugs[] = {
    {"boot.attach_enables_the_function", "PCI_MEMORY | PCI_BUS_MASTER, 2", "PCI_MEMORY, 2"},
    {"boot.attach_trains_the_links", "reset == IPUSIM_IPU_RESET", "reset != IPUSIM_LINK_RESET"},
    {"boot.attach_restarts_a_hung_controller", "TRY(write_register(driver, CONTROL, CONTROL_RESTART_BOARD));", ""},
    {"boot.attach_empties_streaming_memory", "TRY(write_register(driver, CONTROL, CONTROL_DISCARD));", ""},
    {"boot.attach_rejects_another_register_map", " || version != EXPECTED_VERSION", ""},
    {"boot.attach_rejects_another_protocol", "reply.results[0] != EXPECTED_PROTOCOL", "0"},
    {"mailbox.silence_times_out", "status == MAILBOX_BUSY", "0"},
    {"mailbox.late_answer_is_not_the_next_one", "TRY(serve_interrupts(driver));\n  take(driver, endings);", ""},
    {"board.unknown_command", "reply->status == MAILBOX_DONE", "1"},
    {"dma.time_out_stops_the_list", "TRY(stop(self));", ""},
    {"dma.unmapped_data_faults", "ending & IRQ_DMA_ERROR ?", "0 ?"},
    {"run.start_gives_the_host_word", "TRY(write_register(self, HOST_WORD, host_word));", ""},
    {"error.worker_is_named", ".context = registers[2]", ".context = 0"},
    {"interrupt.driver_survives_lost_messages", "  return serve_interrupts(driver);\n",
     "  return interrupted ? serve_interrupts(driver) : IPUSIM_DRIVER_OK;\n"},
    {"interrupt.driver_keeps_a_cause_raised_while_it_acknowledges", "INTERRUPTS, raised)", "INTERRUPTS, IRQ_ALL)"},
    {"interrupt.driver_keeps_events_that_come_during_dma", "driver->kept &= ~bits;", "driver->kept = 0;"},
    {"interrupt.driver_forgets_events_at_a_stop", "IRQ_ALL));\n  driver->kept = 0;", "IRQ_ALL));"},
    {"interrupt.driver_forgets_events_at_a_reset", "CONTROL_CLEAR));\n    driver->kept = 0;", "CONTROL_CLEAR));"},
    {"reset.driver_flushes_a_stop", "uint64_t state;\n  return read_register(driver, STATE, &state);",
     "return IPUSIM_DRIVER_OK;"},
    {"recovery.removal_during_dma", "values[0] == UINT64_MAX", "0"},
};

TEST(ConformanceLong, CatchesPlantedDriverBugsOnEveryTransport) {
  for (const DriverBug& bug : driver_bugs) {
    SCOPED_TRACE(bug.requirement);
    Words words = on_small({"--filter", bug.requirement, "--driver", build_plugin(bug.before, bug.after)});
    const json over_vfio_user = json_of(words, 1)["requirements"][0];
    words.emplace_back("--tlm");
    for (const json& verdict : {over_vfio_user, json_of(words, 1)["requirements"][0]}) {
      EXPECT_EQ(verdict["name"], bug.requirement);
      EXPECT_EQ(verdict["result"], "failed");
    }
  }
}

TEST(Conformance, SkipsWhatAPartialDriverLacks) {
  const json results = json_of(on_small({"--filter", "dma.", "--driver", build_plugin(".transfer = transfer,", "")}));
  EXPECT_GE(results["skipped"], 5);
  EXPECT_THAT(results.dump(), HasSubstr("'transfer'"));
}

TEST(Conformance, ShowsOneCauseOnceAndQuotesItsRule) {
  const std::string plugin = build_plugin("PCI_MEMORY | PCI_BUS_MASTER, 2", "PCI_MEMORY, 2");
  const Words words = on_small({"--tlm", "--filter", "dma.", "--driver", plugin});
  const json results = json_of(words, 1);
  const auto repeats =
      std::ranges::count_if(results["requirements"], [](auto& one) { return one.contains("same_as"); });
  EXPECT_GE(repeats, 5);
  EXPECT_LE(results["failed"].get<int>() - repeats, 3);
  EXPECT_THAT(ipusim(on_small({"--filter", "boot.attach_enables", "--driver", plugin})).out,
              HasSubstr("set bits 1 and 2 of the command register"));
}

TEST(Conformance, QuotesTheManualWordForWord) {
  const auto unwrapped = [](const std::string& text) { return std::regex_replace(text, std::regex("\\s+"), " "); };
  const std::string manual =
      unwrapped(content_of(source_folder() / "docs/device.md") + content_of(source_folder() / "docs/board.md"));
  const std::string source = content_of(source_folder() / "tools/conformance/quoted_rules.cpp");
  const std::regex row(R"re(\{"[^"]+",\s+"([^"]+)"\})re");
  int rows = 0;
  for (std::sregex_iterator found(source.begin(), source.end(), row); found != std::sregex_iterator(); ++found, ++rows)
    EXPECT_TRUE(manual.find((*found)[1]) != std::string::npos) << (*found)[1];
  EXPECT_GE(rows, 15);
}

TEST(Conformance, ADriverThatCrashesFailsOnlyThereAndJunitSaysSo) {
  const std::string plugin =
      build_plugin("if (count == 0) return IPUSIM_DRIVER_OK;", "if (count == 0) __builtin_trap();");
  const json results =
      json_of(on_small({"--filter", "dma.e*", "--driver", plugin, "--junit", scratch("results.xml")}), 1);
  EXPECT_EQ(results["passed"], 1);
  EXPECT_EQ(results["failed"], 1);
  const Finished read = Process({"python3", "-c",
                                 "import sys, xml.etree.ElementTree as tree\n"
                                 "for case in tree.parse(sys.argv[1]).iter('testcase'):\n"
                                 "    print(case.get('name'), [f.get('message') for f in case.iter('failure')])",
                                 scratch("results.xml")})
                            .wait();
  EXPECT_THAT(read.out, testing::MatchesRegex("dma.empty_list_is_done_at_once \\['the process crashed: [^\n]*'\\]\n"
                                              "dma.error_ends_the_list_there \\[\\]\n"))
      << read.err;
}

TEST(Conformance, RefusesWhatIsNoPlugin) {
  const auto refusal = [](const std::string& path) { return failure(2, ipusim(on_small({"--driver", path}))); };
  EXPECT_THAT(refusal(scratch("absent.so")), HasSubstr("absent.so"));
  EXPECT_THAT(refusal(scratch_file("text.so", "text")), HasSubstr("text.so"));
  EXPECT_THAT(refusal(build_plugin("ipusim_driver_plugin(void)", "other(void)")), HasSubstr("no driver plug-in"));
  EXPECT_THAT(refusal(build_plugin("= IPUSIM_DRIVER_INTERFACE", "= 99")), HasSubstr("version 99"));
  EXPECT_THAT(refusal(build_plugin(".attach = attach,", "")), HasSubstr("'attach'"));
  EXPECT_THAT(failure(2, ipusim(on_small({"--filter", "no such name"}))), HasSubstr("--list"));
}

TEST(PythonClient, BootsATileAndReadsItsResult) {
  const Served served("ipu");
  const Finished run = Process({"python3", "-I", source_folder() / "examples/driver/client.py", served.socket}).wait();
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(run.out, testing::MatchesRegex("sum of 1 to 100: 5050\n[0-9]+ cycles\n"));
  EXPECT_THAT(served.err(), testing::MatchesRegex("serving [^\n]*\n")) << "the protocol monitor has spoken";
}

}  // namespace
}  // namespace ipusim::test
