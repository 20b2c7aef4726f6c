#include "compiler/tile_api/codelets.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "compiler/cache.hpp"
#include "support/embedded_file.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace ipusim {
std::span<const EmbeddedFile> firmware_sources();
}

namespace ipusim::compiler {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr size_t max_file_bytes = 64 << 20;
constexpr const char* library_folder = "firmware/library";

void write_text(const fs::path& path, std::string_view text) {
  std::error_code reported_by_writing;
  fs::create_directories(path.parent_path(), reported_by_writing);
  write_file(path, std::array{std::as_bytes(std::span(text))});
}

/// A folder with the firmware's sources, in which the compiler runs. It goes away with this object.
class Workshop {
 public:
  Workshop() {
    std::error_code error;
    std::string name = fs::temp_directory_path(error) / "ipusim-codelets-XXXXXX";
    if (error) throw InputError("cannot use the temporary folder that TMPDIR names: {}", error.message());
    if (::mkdtemp(name.data()) == nullptr) throw InputError("cannot make {}: {}", name, errno_text());
    folder_ = name;
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  fs::path operator/(std::string_view name) const { return folder_ / name; }

  /// Returns the compiler's messages. If it fails, this throws InputError with them.
  [[nodiscard]] std::string run_compiler(const Words& arguments) const {
    const char* named = std::getenv("IPUSIM_TILE_CXX");
    Words words;
    boost::split(words, IPUSIM_TILE_FLAGS, [](char letter) { return letter == ' '; });
    words.insert(words.begin(), named != nullptr ? named : "clang++");
    words.insert(words.end(), arguments.begin(), arguments.end());

    const fs::path log = folder_ / "messages";
    const FileDescriptor errors(::open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!errors) throw InputError("cannot write {}: {}", log.string(), errno_text());
    const ProcessOptions options{
        .descriptors = {{STDERR_FILENO, errors.get()}}, .folder = folder_, .search_path = true};
    ProcessEnding ending;
    try {
      ending = ChildProcess::start(words, options).wait();
    } catch (const StartError& error) {
      throw InputError("codelets need clang and lld, and {} cannot be started: {}", words[0], error.cause());
    }
    std::string messages = read_file(log, max_file_bytes);
    if (ending.code() != 0) throw InputError("the codelets do not compile:\n{}", messages);
    return messages;
  }

 private:
  fs::path folder_;
};

fs::path cache_folder(const CodeletOptions& options) {
  if (!options.cache.empty()) return options.cache;
  for (const auto& [variable, below] :
       {std::pair{"IPUSIM_CACHE", ""}, {"XDG_CACHE_HOME", "ipusim"}, {"HOME", ".cache/ipusim"}}) {
    if (const char* folder = std::getenv(variable); folder != nullptr && *folder != '\0')
      return fs::path(folder) / below;
  }
  return {};
}

std::string as_literal(std::string text) {
  for (const auto& [plain, escaped] : {std::pair{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"\r", "\\r"}})
    boost::replace_all(text, plain, escaped);
  return '"' + text + '"';
}

/// The source with all that it includes, so that the cache notices when a header changes.
std::string preprocess(const Workshop& workshop, const CodeletSource& source, bool optimize) {
  const std::string_view mark = "\xef\xbb\xbf";
  write_text(workshop / "source.cpp", fmt::format("#include \"firmware/codelet.hpp\"\n{}\n#line 1 {}\n{}\n",
                                                  optimize ? "" : "#pragma clang optimize off", as_literal(source.name),
                                                  source.text.substr(source.text.starts_with(mark) ? mark.size() : 0)));
  (void)workshop.run_compiler({"-I.", "-isystem", library_folder, "-iquote", fs::absolute(source.name).parent_path(),
                               "-Qunused-arguments", "-E", "source.cpp", "-o", "source.ii"});
  return read_file(workshop / "source.ii", max_file_bytes);
}

}  // namespace

CodeletSource CodeletSource::read(const fs::path& path) { return {path, read_file(path, max_file_bytes)}; }

TileCode compile_codelets(const std::vector<CodeletSource>& sources, const CodeletOptions& options) {
  constexpr uint32_t most_stack_bytes = 1 << 16;
  if (options.stack_bytes < 2 * abi::stack_bytes || options.stack_bytes > most_stack_bytes ||
      options.stack_bytes % 16 != 0) {
    throw InputError("a stack has from {} to {} bytes, in steps of 16, not {}", 2 * abi::stack_bytes, most_stack_bytes,
                     options.stack_bytes);
  }
  const auto log = [&](const std::string& text) {
    if (options.log && !text.empty()) options.log(text);
  };
  const Workshop workshop;
  Words arguments = {"-I.",
                     "-Wall",
                     "-g",
                     "-fno-math-errno",
                     "-fdebug-compilation-dir=.",
                     fmt::format("-Wframe-larger-than={}", options.stack_bytes / 2),
                     "-Werror=frame-larger-than",
                     "-Wl,-T,firmware/tile.ld,--nmagic",
                     "-o",
                     "tile.elf"};
  for (const EmbeddedFile& file : firmware_sources()) {
    write_text(workshop / file.name, file.content);
    if (!file.name.ends_with(".cpp")) continue;
    // The linker takes a file of the library only if a codelet uses it.
    const bool is_library = file.name.starts_with(library_folder);
    if (is_library) arguments.emplace_back("-Wl,--start-lib");
    arguments.emplace_back(file.name);
    if (is_library) arguments.emplace_back("-Wl,--end-lib");
  }
  std::string hashes = fmt::format("{} {}", compiler_identity(), options.stack_bytes);
  for (const CodeletSource& source : sources) {
    const std::string text = preprocess(workshop, source, options.optimize);
    hashes += content_hash(text);
    write_text(workshop / arguments.emplace_back(fmt::format("codelets{}.ii", arguments.size())), text);
  }

  const fs::path folder = cache_folder(options);
  const fs::path entry = folder / "codelets" / content_hash(hashes);
  const auto code_of = [&](std::string file) {
    return TileCode{ElfFile::parse(std::move(file), "the codelets"), options.stack_bytes, true};
  };
  try {
    // An entry starts with the hash of the rest.
    const std::string stored = read_file(entry, max_file_bytes);
    const size_t digits = std::min(entry.filename().string().size(), stored.size());
    if (stored.starts_with(content_hash(stored.substr(digits)))) {
      log("codelets: cache hit");
      return code_of(stored.substr(digits));
    }
    log("codelets: cache miss: the entry is damaged");
  } catch (const InputError&) {
    log("codelets: cache miss: these sources have not been compiled by this version");
  }
  log(workshop.run_compiler(arguments));
  const std::string file = read_file(workshop / "tile.elf", max_file_bytes);
  try {
    if (!folder.empty()) write_text(entry, content_hash(file) + file);
  } catch (const InputError& error) {
    log(fmt::format("codelets: not cached: {}", error.what()));
  }
  return code_of(file);
}

}  // namespace ipusim::compiler
