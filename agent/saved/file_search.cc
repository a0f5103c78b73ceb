#include "agent/saved/file_search.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "agent/find/file_names.h"
#include "agent/saved/unpacker.h"
#include "base/text.h"

namespace firstfault {
namespace {

namespace fs = std::filesystem;

// Whether a file in a folder is opened at all.
bool WorthOpening(std::string_view name) {
  const std::string_view plain = WithoutCompression(name);
  return LooksLikeLog(plain) || MayBeExport(plain) || MayBeArchive(name);
}

bool WorthUnpacking(const std::string& path) {
  return !path.starts_with('.') && !Contains(path, "/.") && WorthOpening(BaseName(path));
}

// "run/" if that folder holds all of the files, and otherwise "".
std::string OnlyFolder(const Unpacker::Contents& files) {
  if (files.empty()) return "";
  const std::string& first = files.begin()->first;
  const std::string folder = first.substr(0, first.find('/') + 1);
  return files.rbegin()->first.starts_with(folder) ? folder : "";
}

class FileSearch {
 public:
  absl::StatusOr<SavedFiles> Run(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      std::error_code error;
      if (!IsNew(path)) continue;
      if (path != "-" && fs::is_directory(path, error)) {
        AddFolder(path, {fs::canonical(path, error).filename().string()});
      } else if (const absl::Status refusal = AddFile(path, {}, WorthUnpacking); !refusal.ok()) {
        return absl::Status(refusal.code(),
                            absl::StrCat("cannot read ", path, ": ", refusal.message()));
      }
    }
    AddArchivesInFolders();
    PassOverNotebooks();
    NoteUnreadKin();
    NoteLoneRotations();
    return std::move(found_);
  }

 private:
  using Origin = SavedFiles::Origin;

  // Links can lead to a place twice, or in a circle.
  bool IsNew(const fs::path& path) {
    std::error_code error;
    const std::string place = fs::canonical(path, error).string();
    return error || places_.insert(place).second;
  }

  void Keep(SavedFile file, Origin origin) {
    const std::string path = file.path;
    found_.by_path.emplace(path, SavedFiles::Found{std::move(file), std::move(origin)});
  }

  bool HasSureLog() const {
    return std::ranges::any_of(found_.by_path,
                               [](auto& file) { return SurelyLog(BaseName(file.first)); });
  }

  void AddFolder(const fs::path& folder, const Origin& origin) {
    std::error_code failure;
    for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end;
         entry.increment(failure)) {
      const std::string path = entry->path().string();
      const std::string_view name = BaseName(path);
      std::error_code error;
      const fs::file_type type = entry->status(error).type();
      if (type == fs::file_type::directory) {
        if (!name.starts_with('.') && IsNew(path))
          AddFolder(path, {origin.folder, origin.group.empty() ? path : origin.group});
      } else if ((type == fs::file_type::regular || error) && WorthOpening(name) && IsNew(path)) {
        MayBeArchive(name) ? void(archives_.emplace(path, origin)) : Keep(FileAt(path), origin);
      }
    }
    if (failure)
      found_.warnings.push_back("cannot read " + folder.string() + ": " + failure.message());
  }

  // Adds a file, or the files that it holds if it is an archive.
  absl::Status AddFile(const std::string& path, const Origin& origin,
                       const Unpacker::Wanted& wanted) {
    SavedFile file = FileAt(path);
    const std::shared_ptr<ByteStream> bytes = file.open([](std::uint64_t /*bytes*/) {});
    std::optional<Archive> archive = Archive::Open(bytes);
    if (!archive) {
      Keep(std::move(file), origin);
      return absl::OkStatus();
    }
    const std::string shown = path == "-" ? "stdin" : path;
    absl::StatusOr<Unpacker::Unpacked> held = unpacker_.Unpack(shown, *archive, *bytes, wanted);
    if (!held.ok()) return held.status();

    const std::string top = OnlyFolder(held->files);
    const std::string folder = origin.folder.value_or(
        top.empty() ? std::string(WithoutArchiveEnding(BaseName(shown))) : FolderOf(top));
    for (auto& [name, member] : held->files) {
      std::string group = origin.group.empty() ? path : origin.group;
      if (!origin.folder) {
        const std::size_t slash = name.find('/', top.size());
        group = slash == std::string::npos ? "" : JoinPath(shown, name.substr(0, slash));
      }
      Keep(std::move(member), {folder, std::move(group)});
    }
    if (!held->damage.ok()) Keep(UnreadableFile(shown, held->damage), {folder, origin.group});
    return absl::OkStatus();
  }

  void AddArchivesInFolders() {
    // Beside logs, an archive may be a data set, whose text files are no logs.
    const bool only_sure_logs = !archives_.empty() && HasSureLog();
    for (const auto& [path, origin] : archives_) {
      const auto wanted = [&, &archive = path](const std::string& name) {
        // An archive often stays beside the files that were unpacked from it.
        const bool unpacked =
            found_.by_path.contains(JoinPath(FolderOf(archive), name)) ||
            found_.by_path.contains(JoinPath(WithoutArchiveEnding(archive), name));
        return !unpacked && WorthUnpacking(name) && (!only_sure_logs || SurelyLog(BaseName(name)));
      };
      const absl::Status refusal = AddFile(path, origin, wanted);
      if (refusal.ok()) continue;
      Keep(UnreadableFile(path, refusal), origin);
      if (path != archives_.rbegin()->first)
        found_.warnings.push_back("not reading the archives after " + path);
      return;
    }
  }

  // Beside a job's logs, a notebook is more likely someone's notes, with errors of its own.
  void PassOverNotebooks() {
    if (!HasSureLog()) return;
    std::erase_if(found_.by_path, [&](const auto& file) {
      const bool stray = file.second.origin.folder && file.first.ends_with(".ipynb");
      if (stray) {
        found_.warnings.push_back("passing over the notebook " + file.first +
                                  "; name it to read it");
      }
      return stray;
    });
  }

  // A named file's failure may well be in its stderr, or in its last rotation.
  void NoteUnreadKin() {
    std::vector<std::string> unread;
    for (const auto& [path, found] : found_.by_path) {
      if (found.origin.folder || path == "-") continue;
      std::vector<std::string> kin = {path + ".1"};
      for (const std::string_view ending : kCompressionEndings)
        kin.push_back((path + ".1").append(ending));
      if (const auto member = AsPairMember(path); member && !member->is_stderr)
        kin.push_back(member->partner);
      for (const std::string& other : kin) {
        std::error_code error;
        if (fs::file_size(other, error) > 0 && !error && IsNew(other)) unread.push_back(other);
      }
    }
    if (unread.empty()) return;
    const std::string more =
        unread.size() > 1 ? absl::StrCat(" and ", unread.size() - 1, " more") : "";
    found_.warnings.push_back(absl::StrCat("not reading ", unread.front(), more,
                                           ": name a log's stderr and rotations too"));
  }

  // A job's last lines are in the log itself. Beside a NAME.0 or NAME.2, NAME.1 may be a rank's.
  void NoteLoneRotations() {
    for (const auto& [path, found] : found_.by_path) {
      if (!path.ends_with(".log.1")) continue;
      const std::string log = path.substr(0, path.size() - 2);
      const auto next = found_.by_path.upper_bound(path);
      const bool has_kin = found_.by_path.lower_bound(log)->first != path ||
                           (next != found_.by_path.end() && next->first.starts_with(log));
      if (!has_kin) {
        found_.warnings.push_back(absl::StrCat(path, " is read without ", log,
                                               ", so the job's last lines may be missing"));
      }
    }
  }

  SavedFiles found_;
  std::set<std::string> places_;
  // Those in folders, which wait until all plain files are known.
  std::map<std::string, Origin> archives_;
  Unpacker unpacker_;
};

}  // namespace

absl::StatusOr<SavedFiles> FindSavedFiles(const std::vector<std::string>& paths) {
  return FileSearch().Run(paths);
}

}  // namespace firstfault
