#include "cli/run/probe.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/time/clock.h"
#include "base/process.h"

namespace firstfault {
namespace {

void PutFirst(const char* list_variable, const std::string& entry) {
  // An empty entry would put the current folder on the job's path.
  const std::string list = Environment(list_variable);
  setenv(list_variable, (entry + (list.empty() ? "" : ":" + list)).c_str(), 1);
}

void InjectProbe() {
  const std::optional<std::filesystem::path> inject = FindProbe();
  if (!inject) {
    std::cerr << "firstfault probe: all parts are off: lib/firstfault/python is not installed "
                 "beside this program\n";
    return;
  }
  PutFirst("PYTHONPATH", inject->string());
  PutFirst(kProbeRunsVariable,
           fmt::format("firstfault-{}-{:x}", getpid(), absl::ToUnixNanos(absl::Now())));
}

void SetUnlessSet(const char* variable, const char* value) { setenv(variable, value, 0); }

void AskForLightCoreDump() {
  SetUnlessSet("CUDA_COREDUMP_SHOW_PROGRESS", "1");
  // Whoever set this wants a whole dump, or none.
  if (std::getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != nullptr) return;
  SetUnlessSet("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1");
  SetUnlessSet("CUDA_COREDUMP_FILE", "/dev/null");
  // Not skip_abort: with it, driver 580 let a job run on past its fault and exit with status 0.
  SetUnlessSet("CUDA_COREDUMP_GENERATION_FLAGS",
               "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,"
               "skip_local_memory,skip_constbank_memory");
}

}  // namespace

std::optional<std::filesystem::path> FindProbe() {
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  // From bin/, and from the tarball's lib/loader/.
  for (const char* lib : {"../lib", ".."}) {
    const std::filesystem::path inject = folder / lib / "firstfault/python/firstfault/inject";
    if (std::filesystem::exists(inject / "sitecustomize.py", error)) {
      return inject.lexically_normal();
    }
  }
  return std::nullopt;
}

void AddProbeFlags(Command& command, ProbeFlags* flags) {
  command.Flag("probe", &flags->probe,
               "have PyTorch print the bad value and its Python line, and where a stuck rank is");
  command.Flag("name-kernel", &flags->name_kernel,
               "have the driver name the kernel behind an illegal address, and abort the job");
}

void ExportProbeVariables(const ProbeFlags& flags, bool no_context) {
  if (flags.probe) InjectProbe();
  // The job may also turn the probe on by itself.
  if (no_context) setenv("FIRSTFAULT_NO_CONTEXT", "1", 1);
  if (flags.name_kernel) AskForLightCoreDump();
}

}  // namespace firstfault
