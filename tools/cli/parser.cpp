#include "tools/cli/parser.hpp"

#include <CLI/CLI.hpp>

#include "support/error.hpp"
#include "support/parse_number.hpp"

namespace ipusim::cli {
namespace {

/// Turns the exceptions with which CLI11 ends a parse into output or an InputError.
void parse_and_run(CLI::App& app, const std::function<void()>& parse) {
  try {
    parse();
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw InputError("{} (see --help)", error.what());
  }
  if (app.get_subcommands().empty()) throw InputError("a subcommand is needed\n\n{}", app.help());
}

}  // namespace

Option Option::type_name(const std::string& name) { return Option(option_->type_name(name)); }

Option Option::show_default() { return Option(option_->capture_default_str()); }

Option Option::hidden() { return Option(option_->group("")); }

Option Option::required() { return Option(option_->required()); }

Option Option::needs(const std::string& other) { return Option(option_->needs(other)); }

Option Option::excludes(const std::vector<std::string>& others) {
  for (const std::string& other : others) option_->excludes(other);
  return *this;
}

Option Option::from_environment(const std::string& variable) { return Option(option_->envname(variable)); }

Option Option::one_of(const std::vector<std::string>& words) { return Option(option_->check(CLI::IsMember(words))); }

Option Option::check(const std::function<std::string(const std::string&)>& complaint) {
  return Option(option_->check(complaint));
}

Option Option::note_use(bool& given) {
  return Option(option_->each([&given](const std::string&) { given = true; }));
}

Parser Parser::add_subcommand(const std::string& name, const std::string& help, const std::function<void()>& action) {
  return Parser(app_->add_subcommand(name, help)->callback(action));
}

void Parser::allow_one_subcommand() { app_->require_subcommand(0, 1); }

void Parser::inherit_options() { app_->fallthrough(); }

void Parser::set_footer(const std::string& text) { app_->footer(text); }

Option Parser::add_flag(const std::string& name, bool& value, const std::string& help) {
  return Option(app_->add_flag(name, value, help));
}

Option Parser::add_option(const std::string& name, std::string& value, const std::string& help) {
  return Option(app_->add_option(name, value, help));
}

Option Parser::add_option(const std::string& name, std::optional<std::string>& value, const std::string& help) {
  return Option(app_->add_option(name, value, help));
}

Option Parser::add_option(const std::string& name, double& value, const std::string& help) {
  return Option(app_->add_option(name, value, help));
}

Option Parser::add_list(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  return Option(app_->add_option(name, values, help + " (repeatable)")->allow_extra_args(false));
}

Option Parser::add_function(const std::string& name, const std::function<void(const std::string&)>& store,
                            const std::string& help) {
  return Option(app_->add_option_function<std::string>(name, store, help));
}

Option Parser::add_integer(const std::string& name, const std::function<void(int64_t)>& store, int64_t least,
                           int64_t most, const std::string& help) {
  // CLI11's own option for integers would read 010 as 8.
  const auto parse = [=](const std::string& text) {
    int64_t value = 0;
    if (!parse_number(text, value) || value < least || value > most)
      throw InputError("{} must be a whole number from {} to {}, not '{}'", name, least, most, text);
    store(value);
  };
  return add_function(name, parse, help).type_name("N");
}

Option Parser::option(const std::string& name) { return Option(app_->get_option(name)); }

void Parser::remove_option(const std::string& name) { app_->remove_option(app_->get_option(name)); }

std::string Parser::name() const { return app_->get_name(); }

std::vector<Parser> Parser::subcommands() const {
  std::vector<Parser> all;
  // An empty filter gives every subcommand, and not only those that were on the command line.
  for (CLI::App* subcommand : app_->get_subcommands({})) all.emplace_back(subcommand);
  return all;
}

bool Parser::has_unknown_words() const { return app_->remaining_size(true) > 0; }

std::vector<std::string> Parser::long_options() const {
  std::vector<std::string> names;
  for (const CLI::App* level = app_; level != nullptr;
       level = level->get_fallthrough() ? level->get_parent() : nullptr) {
    for (const CLI::Option* each : level->get_options()) {
      for (const std::string& long_name : each->get_lnames()) names.push_back("--" + long_name);
    }
  }
  return names;
}

CommandLine::CommandLine(const std::string& program, const std::string& description, const std::string& version)
    : app_(std::make_unique<CLI::App>(description, program)) {
  if (!version.empty()) app_->set_version_flag("--version", version);
}

CommandLine::~CommandLine() = default;

void CommandLine::run(int argc, char** argv) {
  parse_and_run(*app_, [&] { app_->parse(argc, argv); });
}

void CommandLine::run(const std::string& arguments) {
  parse_and_run(*app_, [&] { app_->parse(arguments); });
}

}  // namespace ipusim::cli
