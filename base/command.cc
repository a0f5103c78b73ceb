#include "base/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/config_file.h"
#include "base/duration.h"
#include "base/logging.h"
#include "base/printable.h"
#include "base/process.h"

namespace firstfault {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

std::string VariableFor(const std::string& flag) {
  return "FIRSTFAULT_" + absl::AsciiStrToUpper(absl::StrReplaceAll(flag, {{"-", "_"}}));
}

absl::Duration ParseDuration(const std::string& flag, const std::string& text) {
  const std::optional<absl::Duration> duration = ReadDuration(text);
  if (!duration) {
    throw CLI::ValidationError(flag, "'" + text + "' is not a duration such as 30s, 5m, 1h or 7d");
  }
  return *duration;
}

std::uint32_t ParseCount(const std::string& flag, const std::string& text) {
  std::uint32_t count = 0;
  if (!absl::SimpleAtoi(text, &count)) {
    throw CLI::ValidationError(flag, "'" + text + "' is not a whole number from 0 to 4294967295");
  }
  return count;
}

}  // namespace

std::string Version() { return FIRSTFAULT_VERSION; }

Command::Command(const std::string& name, const std::string& description)
    : owned_app_(std::make_unique<CLI::App>(description, name)),
      app_(owned_app_.get()),
      section_(name.substr(name.find('-') + 1)) {
  app_->set_version_flag("--version", name + " " + Version());
}

Command::Command(CLI::App* app, std::string section) : app_(app), section_(std::move(section)) {}

Command::~Command() = default;

Command& Command::Subcommand(const std::string& name, const std::string& description) {
  app_->require_subcommand(1);
  // It would inherit the program's examples.
  CLI::App* app = app_->add_subcommand(name, description)->footer("");
  // Without this, CLI11 applies variables to every subcommand, over the chosen one's flags.
  app->parse_complete_callback([] {});
  // NOLINTNEXTLINE(modernize-make-unique): the constructor is private.
  return *subcommands_.emplace_back(new Command(app, name));
}

template <class T>
void Command::Flag(const std::string& name, T* target, const std::string& help) {
  const std::string flag = "--" + name;
  CLI::Option* option = nullptr;
  if constexpr (std::is_same_v<T, bool>) {
    option = app_->add_flag(flag, *target, help);
  } else if constexpr (std::is_same_v<T, std::string>) {
    option = app_->add_option(flag, *target, help)->capture_default_str();
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    // One value for each use, so that the flag does not swallow the arguments after it.
    option = app_->add_option(flag, *target, help)->allow_extra_args(false);
  } else if constexpr (std::is_same_v<T, absl::Duration>) {
    option = app_->add_option_function<std::string>(
        flag, [=](const std::string& text) { *target = ParseDuration(flag, text); }, help);
    option->type_name("DURATION")->default_str(absl::FormatDuration(*target));
  } else {
    option = app_->add_option_function<std::string>(
        flag, [=](const std::string& text) { *target = ParseCount(flag, text); }, help);
    option->type_name("N");
    if constexpr (std::is_same_v<T, std::uint32_t>) option->default_str(absl::StrCat(*target));
  }
  option->envname(VariableFor(name));
}

template void Command::Flag(const std::string&, bool*, const std::string&);
template void Command::Flag(const std::string&, std::string*, const std::string&);
template void Command::Flag(const std::string&, std::uint32_t*, const std::string&);
template void Command::Flag(const std::string&, std::optional<std::uint32_t>*, const std::string&);
template void Command::Flag(const std::string&, absl::Duration*, const std::string&);
template void Command::Flag(const std::string&, std::vector<std::string>*, const std::string&);

void Command::KeepToCommandLine(const std::string& name) {
  app_->get_option("--" + name)->envname("")->configurable(false);
}

void Command::Example(const std::string& command_line, const std::string& purpose) {
  absl::StrAppend(&examples_, "\n  # ", purpose, "\n  ", command_line);
  app_->footer("Examples:" + examples_);
}

void Command::RequiredArgument(const std::string& name, std::string* target,
                               const std::string& help) {
  app_->add_option(name, *target, help)->required();
}

void Command::Arguments(const std::string& name, std::vector<std::string>* target,
                        const std::string& help) {
  app_->add_option(name, *target, help);
  arguments_ = target;
}

void Command::Action(std::function<absl::Status()> action) {
  action_ = std::move(action);
  AddCommonFlags();
}

void Command::AddCommonFlags() {
  Flag("config", &config_path_, "a TOML file whose keys are these flags' names");
  Flag("log-level", &log_level_, "debug, info, warning or error");
  Flag("log-format", &log_format_, "text or json");
}

absl::Status Command::ApplyConfigFile(const Command& program) {
  if (config_path_.empty()) return absl::OkStatus();
  const absl::StatusOr<std::vector<Setting>> settings = ReadConfigFile(config_path_, section_);
  if (!settings.ok()) return settings.status();

  for (const Setting& setting : *settings) {
    const std::string flag = "--" + setting.name;
    const std::string place = absl::StrCat(config_path_, ", line ", setting.line, ": ");
    CLI::Option* option = app_->get_option_no_throw(flag);
    if (option == nullptr || !option->get_configurable()) {
      const bool for_another_subcommand = std::ranges::any_of(
          program.subcommands_,
          [&](const auto& other) { return other->app_->get_option_no_throw(flag) != nullptr; });
      if (for_another_subcommand && !setting.in_section) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(place, "'", setting.name, "' is not a setting of ", app_->get_name()));
    }
    if (option->count() > 0 || setting.values.empty()) continue;
    try {
      for (const std::string& value : setting.values) option->add_result(value);
      option->run_callback();
    } catch (const CLI::Error& error) {
      return absl::InvalidArgumentError(place + error.what());
    }
  }
  return absl::OkStatus();
}

int Command::Run(int argc, char** argv) {
  FillStandardDescriptors();
  absl::Status status;
  try {
    // CLI11 would split a word such as "[a,b]", so what follows "--" is kept from it.
    char** const end = argv + argc;
    char** const dashes = std::find(argv, end, std::string_view("--"));
    const auto takes_words = [&](const auto& command) {
      return argc > 1 && command->section_ == argv[1] && command->arguments_ != nullptr;
    };
    const bool verbatim =
        dashes != end && (arguments_ != nullptr || std::ranges::any_of(subcommands_, takes_words));
    app_->parse(verbatim ? static_cast<int>(dashes - argv) : argc, argv);
    Command* chosen = this;
    for (const auto& command : subcommands_) {
      if (command->app_->parsed()) chosen = command.get();
    }
    if (verbatim) chosen->arguments_->insert(chosen->arguments_->end(), dashes + 1, end);
    status = chosen->ApplyConfigFile(*this);
    if (status.ok()) status = SetUpLogging(chosen->log_level_, chosen->log_format_);
    if (status.ok()) status = chosen->action_();
    if (status.ok()) return chosen->exit_status_;
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::ParseError& error) {
    status = absl::InvalidArgumentError(absl::StrCat(error.what(), " (see --help)"));
  }
  std::cerr << app_->get_name() << ": " << Printable(std::string(status.message())) << '\n';
  return absl::IsInvalidArgument(status) ? kWrongUsage : kFailed;
}

}  // namespace firstfault
