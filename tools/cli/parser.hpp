#pragma once

// The part of CLI11 that the subcommands use. CLI11 is all templates, and takes about ten seconds to compile in each
// file that includes it, so only parser.cpp does.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace ipusim::cli {

/// Refers to an option or a positional argument of a Parser. Each function returns the option, so calls can be chained.
class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  /// Sets what the help shows in place of the value, such as FILE.
  Option type_name(const std::string& name);
  /// Has the help show the present value as the default.
  Option show_default();
  /// Leaves it out of the help.
  Option hidden();
  Option required();
  /// The other option must have been added already, as for `excludes`.
  Option needs(const std::string& other);
  Option excludes(const std::vector<std::string>& others);
  /// Takes the value from this variable when the command line has none.
  Option from_environment(const std::string& variable);
  Option one_of(const std::vector<std::string>& words);
  /// `complaint` returns what is wrong with a value, or an empty string to accept it.
  Option check(const std::function<std::string(const std::string&)>& complaint);
  /// Sets `given` if the command line has this option.
  Option note_use(bool& given);

 private:
  CLI::Option* option_;
};

/// Refers to the grammar of a command or subcommand. It is valid for as long as its CommandLine is, and so must be
/// every variable that it is given. A `name` without a leading dash makes a positional argument.
class Parser {
 public:
  explicit Parser(CLI::App* app) : app_(app) {}

  /// `action` runs after the whole command line has been parsed, if this subcommand is on it.
  Parser add_subcommand(const std::string& name, const std::string& help, const std::function<void()>& action = {});
  void allow_one_subcommand();
  /// Hands the options that this subcommand does not know to its parent.
  void inherit_options();
  /// Sets the text at the end of the help.
  void set_footer(const std::string& text);

  Option add_flag(const std::string& name, bool& value, const std::string& help);
  Option add_option(const std::string& name, std::string& value, const std::string& help);
  Option add_option(const std::string& name, std::optional<std::string>& value, const std::string& help);
  Option add_option(const std::string& name, double& value, const std::string& help);
  /// Adds an option that may be repeated, with one value each time.
  Option add_list(const std::string& name, std::vector<std::string>& values, const std::string& help);
  /// Adds an option whose text goes to `store`, which may throw InputError.
  Option add_function(const std::string& name, const std::function<void(const std::string&)>& store,
                      const std::string& help = "");
  /// Adds an option for a decimal whole number from `least` to `most`.
  template <typename Number>
  Option add_count(const std::string& name, Number& number, int64_t least, int64_t most, const std::string& help) {
    return add_integer(
        name, [&number](int64_t value) { number = static_cast<Number>(value); }, least, most, help);
  }

  Option option(const std::string& name);
  void remove_option(const std::string& name);

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::vector<Parser> subcommands() const;
  /// Whether the command line has words that neither it nor its subcommands know. Parsing ends by refusing them.
  [[nodiscard]] bool has_unknown_words() const;
  /// Every long option that it accepts, inherited ones included, with its dashes.
  [[nodiscard]] std::vector<std::string> long_options() const;

 private:
  Option add_integer(const std::string& name, const std::function<void(int64_t)>& store, int64_t least, int64_t most,
                     const std::string& help);

  CLI::App* app_;
};

/// Owns the grammar of a whole program.
class CommandLine {
 public:
  /// A `version` that is not empty adds --version.
  explicit CommandLine(const std::string& program = "", const std::string& description = "",
                       const std::string& version = "");
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  Parser parser() { return Parser(app_.get()); }

  /// Runs the subcommand that the arguments name, or prints the help or version that they ask for. Throws InputError if
  /// they are wrong or name no subcommand.
  void run(int argc, char** argv);
  /// Does the same for the words that would follow the program's name, in one string.
  void run(const std::string& arguments);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace ipusim::cli
