#include "agent/naming/naming.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "agent/find/file_names.h"
#include "base/text.h"
#include "model/limits.h"

namespace firstfault {
namespace {

enum Trait : unsigned {
  kOneProcess = 1,
  kNeverRewritten = 2,
  // Every node's output goes to it.
  kGathered = 4,
};

// The groups are those of a path pattern, and these:
//   fallback_job  names the job if nothing else does
//   pod           a Kubernetes pod, whose name holds its job's
struct Layout {
  // The pattern is compiled only for a path that has this.
  const char* literal;
  const char* pattern;
  unsigned traits;
};

constexpr Layout kLayouts[] = {
    // torchrun: <run id>_<random>/attempt_0/3/stderr.log
    {"/attempt_",
     R"((?:^|/)(?P<run>(?P<fallback_job>none_\w{8})|(?P<run_id>[^/]+)_\w{8}|(?P<folder>[^/]+)))"
     R"(/attempt_(?P<attempt>\d+)/(?P<local_rank>\d+)/std(?:out|err)\.log$)",
     kOneProcess | kNeverRewritten},
    // The kubelet: /var/log/pods/<namespace>_<pod>_<uid>/<container>/<restart count>.log
    {"_",
     R"((?:^|/)(?P<namespace>[a-z0-9-]+)_(?P<pod>[a-z0-9.-]+)_(?P<run>[\w-]+)/[^/]+/(?P<attempt>\d+)\.log$)",
     kNeverRewritten},
    // Slurm: slurm-4711.out, and slurm-4711_3.out for an array's task
    {"slurm-", R"((?:^|/)slurm-(?P<job>\d+(?:_\d+)?)(?:[.-][^/]*)?\.(?:out|err|log)$)", kGathered},
    // PBS: train.o4711
    {".", R"(\.[oe](?P<fallback_job>\d{3,})$)", kGathered},
    // Open MPI: <folder>/<MPI job>/rank.03/stderr
    {"rank.", R"((?:(?P<fallback_job>[^/]+)/[^/]+/)?rank\.(?P<rank>\d+)/std(?:out|err)$)",
     kOneProcess},
    // Ray: worker-<worker id>-<job id>-<pid>.err
    {"worker-", R"((?:^|/)worker-[0-9a-f]+-(?P<fallback_job>[0-9a-f]+)-\d+\.(?:out|err)$)",
     kOneProcess},
    // Docker: <container id>-json.log
    {"-json.log", R"((?:^|/)(?P<fallback_job>[0-9a-f]{12})[0-9a-f]{52}-json\.log$)", 0},
};

std::string Label(std::string_view text) { return ToField(text, limits::kPrefixBytes); }

// Kubeflow's "<job>-worker-3", a JobSet's "<job>-<replicated job>-0-3-x7k2p", an indexed Job's
// "<job>-3-x7k2p" and a Job's "<job>-x7k2p". Kubernetes' random suffixes have no vowels.
std::string JobOfPod(std::string_view pod) {
  static const Pattern kPod(
      R"((?P<job>.+?)(?:-(?:master|worker|chief|ps|evaluator)-\d+|-launcher(?:-\w{5})?|)"
      R"((?:-[a-z0-9]+-\d+-\d+|-\d+)?-[bcdfghjklmnpqrstvwxz2456789]{5})$)");
  const auto match = kPod.AtStart(pod);
  return Label(match ? *match->Text("job") : pod);
}

std::string Stem(std::string_view path) {
  const std::string_view name = BaseName(path);
  const std::optional<PairMember> member = AsPairMember(path);
  const bool only_a_role = member && BaseName(member->log).starts_with("std*");
  if (only_a_role && name.size() < path.size()) return Label(BaseName(FolderOf(path)));
  if (member && Contains(name, "std")) return Label(name.substr(0, name.rfind("std") - 1));
  return Label(name.substr(0, std::max<std::size_t>(name.rfind('.'), 1)));
}

// Returns the job that the groups give as a last resort.
std::string ApplyGroups(const Pattern& pattern, const Pattern::Match& match,
                        v1::LogIdentity& identity) {
  std::string fallback;
  v1::Run& run = *identity.mutable_stream()->mutable_run();
  v1::Writer& writer = *identity.mutable_writer();
  for (const auto& [name, index] : pattern.regex().NamedCapturingGroups()) {
    const std::optional<std::string_view> text = match.Text(name);
    const std::optional<std::uint32_t> number = match.Number(name);
    if (!text) continue;
    if (name == "job") {
      identity.mutable_stream()->set_job_id(Label(*text));
    } else if (name == "fallback_job" || name == "run_id" || name == "folder") {
      fallback = Label(*text);
    } else if (name == "pod") {
      // Two teams may give their jobs one name.
      const std::string_view space = match.Text("namespace").value_or("default");
      identity.mutable_stream()->set_job_id((space == "default" ? "" : Label(space) + "/") +
                                            JobOfPod(*text));
    } else if (name == "run") {
      run.set_launch(Label(*text));
    } else if (name == "host") {
      writer.set_host(Label(*text));
    } else if (name == "attempt" || name == "rank" || name == "local_rank") {
      if (number && name == "attempt") run.set_launcher_restart(*number);
      if (number && name == "rank") writer.set_rank(*number);
      if (number && name == "local_rank") writer.set_local_rank(*number);
    } else {
      (*identity.mutable_labels())[name] = Label(*text);
    }
  }
  return fallback;
}

const Pattern& Placeholder() {
  static const Pattern kPlaceholder(R"(\{(?P<name>[a-z_][a-z0-9_]*)\}|\*\*/|\*|\?)");
  return kPlaceholder;
}

std::string RegexOf(std::string_view text) {
  std::string regex = text.starts_with('/') ? "^" : "(?:^|/)";
  while (text.starts_with("./") || text.starts_with("../")) text.remove_prefix(text.find('/') + 1);
  while (text.ends_with('/')) text.remove_suffix(1);
  while (const auto match = Placeholder().Find(text)) {
    const std::string_view whole = match->whole();
    regex += RE2::QuoteMeta(text.substr(0, whole.data() - text.data()));
    const std::string name(match->Text("name").value_or(""));
    const bool numeric = name == "rank" || name == "local_rank" || name == "attempt";
    if (name.empty()) {
      regex += whole == "*" ? "[^/]*" : whole == "?" ? "[^/]" : "(?:.*/)?";
    } else {
      const bool repeated = Contains(regex, "(?P<" + name + ">");
      absl::StrAppend(&regex, repeated ? "(?:" : "(?P<" + name + ">",
                      numeric ? R"(\d+))" : "[^/]+)");
    }
    text.remove_prefix(whole.data() + whole.size() - text.data());
  }
  // A pattern may name a folder, and so stand for the logs below it.
  return absl::StrCat(regex, RE2::QuoteMeta(text), "(?:$|/)");
}

void ApplyScheduler(const ScheduledJob& job, v1::LogIdentity& identity) {
  if (job.restart) identity.mutable_stream()->mutable_run()->set_scheduler_restart(*job.restart);
  for (const auto& [name, value] : job.labels)
    (*identity.mutable_labels())[Label(name)] = Label(value);
  if (job.several_hosts && !identity.writer().one_process()) {
    identity.mutable_writer()->set_on_reader_host(false);
  }
}

void ApplyFlags(const NamingOptions& options, v1::LogIdentity& identity) {
  v1::Run& run = *identity.mutable_stream()->mutable_run();
  if (!options.job.empty()) identity.mutable_stream()->set_job_id(Label(options.job));
  if (std::uint32_t restart = 0; absl::SimpleAtoi(options.run, &restart)) {
    run.set_scheduler_restart(restart);
  } else if (!options.run.empty()) {
    run.set_launch(Label(run.launch().empty() ? options.run : options.run + "/" + run.launch()));
  }
  v1::Writer& writer = *identity.mutable_writer();
  if (options.rank) writer.set_rank(*options.rank);
  if (options.local_rank) writer.set_local_rank(*options.local_rank);
  if (options.world_size) writer.set_world_size(*options.world_size);
  for (const std::string& label : options.labels) {
    const std::size_t equals = label.find('=');
    (*identity.mutable_labels())[label.substr(0, equals)] = Label(label.substr(equals + 1));
  }
}

}  // namespace

absl::StatusOr<Naming> Naming::Create(NamingOptions options, ScheduledJob scheduled) {
  static const Pattern kLabel("[a-zA-Z_][a-zA-Z0-9_]*=");
  for (const std::string& label : options.labels) {
    if (kLabel.Starts(label)) continue;
    return absl::InvalidArgumentError("--label " + label +
                                      ": write NAME=VALUE, with a name of letters, digits and _");
  }
  Naming naming;
  for (const std::string& text : options.path_patterns) {
    const auto& pattern = naming.patterns_.emplace_back(std::make_shared<Pattern>(RegexOf(text)));
    if (!pattern->error().empty() || pattern->regex().NumberOfCapturingGroups() == 0) {
      return absl::InvalidArgumentError("the path pattern " + text +
                                        " needs 1 to 15 fields, such as {job} and {rank}");
    }
  }
  naming.options_ = std::move(options);
  naming.scheduled_ = std::move(scheduled);
  return naming;
}

LogName Naming::Name(const LogPath& log) const {
  static const auto layouts = [] {
    std::vector<Pattern> compiled;
    for (const Layout& layout : kLayouts) compiled.emplace_back(layout.pattern);
    return compiled;
  }();
  const auto find = [&](const Pattern& pattern) {
    const auto match = pattern.Find(log.found_as);
    return match ? match : pattern.Find(log.path);
  };

  LogName name;
  v1::LogIdentity& identity = name.identity;
  v1::Writer& writer = *identity.mutable_writer();
  std::string fallback;
  unsigned traits = 0;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    if (!Contains(log.found_as, kLayouts[i].literal) && !Contains(log.path, kLayouts[i].literal))
      continue;
    const auto match = find(layouts[i]);
    if (!match) continue;
    fallback = ApplyGroups(layouts[i], *match, identity);
    traits = kLayouts[i].traits;
    break;
  }
  for (const auto& pattern : patterns_) {
    const auto match = find(*pattern);
    if (!match) continue;
    ApplyGroups(*pattern, *match, identity);
    break;
  }
  name.never_rewritten = (traits & kNeverRewritten) != 0;
  writer.set_one_process((traits & kOneProcess) != 0 || writer.has_rank() ||
                         writer.has_local_rank() || options_.rank || options_.local_rank);
  writer.set_on_reader_host((traits & kGathered) == 0);

  // An agent inside one job may be reading the logs of others.
  const ScheduledJob& job = log.job ? *log.job : scheduled_;
  const std::string& stated = identity.stream().job_id();
  if (log.job || stated.empty() || stated == job.id) {
    if (!job.id.empty()) identity.mutable_stream()->set_job_id(Label(job.id));
    ApplyScheduler(job, identity);
  }
  ApplyFlags(options_, identity);
  name.job_is_stated = !identity.stream().job_id().empty() || (traits & kGathered) != 0;
  if (fallback.empty()) fallback = log.run_folder.empty() ? Stem(log.path) : Label(log.run_folder);
  if (identity.stream().job_id().empty())
    identity.mutable_stream()->set_job_id(fallback.empty() ? "unnamed" : fallback);
  return name;
}

std::string GlobOf(const std::string& path_pattern) {
  static const Pattern kField(R"(\{[a-z_][a-z0-9_]*\})");
  std::string glob = path_pattern;
  RE2::GlobalReplace(&glob, kField.regex(), "?*");
  return glob;
}

void Identify(const v1::LogIdentity& identity, const std::string& source, const std::string& reader,
              v1::Observation& observation) {
  observation.mutable_stream()->MergeFrom(identity.stream());
  observation.set_source(source);
  *observation.mutable_labels() = identity.labels();
  if (!reader.empty()) observation.add_readers(reader);

  const v1::Writer& stated = identity.writer();
  v1::Writer& writer = *observation.mutable_writer();
  // Where a launcher labels the lines, the file holds more than the one process that it names.
  const bool labelled = writer.has_rank() ||
                        (writer.has_local_rank() &&
                         (!stated.has_local_rank() || writer.local_rank() != stated.local_rank()));
  if (!labelled) {
    if (stated.has_rank()) writer.set_rank(stated.rank());
    if (stated.has_local_rank()) writer.set_local_rank(stated.local_rank());
    writer.set_one_process(stated.one_process());
  }
  if (writer.host().empty()) writer.set_host(stated.host());
  if (stated.has_world_size()) writer.set_world_size(stated.world_size());
  writer.set_on_reader_host(writer.on_reader_host() && stated.on_reader_host());
}

}  // namespace firstfault
