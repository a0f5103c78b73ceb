#include "base/text.h"
#include "decoder/records/block_readers.h"

namespace firstfault {
namespace {

// Takes a Finding or a Launch.
template <class Place>
void SetFileAndLine(std::string_view text, Place& place) {
  static const Pattern kPlace(R"((?P<file>.*):(?P<line>\d+)$)");
  if (const auto match = kPlace.AtStart(text)) {
    place.set_file(ToField(*match->Text("file")));
    place.set_line(match->Number("line").value_or(0));
  }
}

bool OpensReport(std::string_view text) { return Trim(text).starts_with(kAssertionReportStart); }

}  // namespace

//   GPU assertion failure message = row < num_rows
//   File containing assertion = lookup.cu:57
//   ...
//   Stream kernel was launched on = 0
bool ReadAssertionReport(const Piece& piece, Reading& reading) {
  constexpr BlockKind kKind = BlockKind::kAssertionReport;
  v1::OpenBlock* block = OpensReport(piece.text) ? &reading.blocks.Open(kKind, piece.origin)
                                                 : reading.blocks.Find(kKind, piece.origin);
  if (block == nullptr) return false;
  const std::string_view text = Trim(piece.text);
  const std::size_t equals = text.find(" = ");
  if (equals == kNowhere) return false;

  const std::string_view key = text.substr(0, equals);
  const std::string_view value = text.substr(equals + 3);
  const std::string_view numbers = value.substr(1, value.size() - 2);
  v1::Finding& finding = *block->mutable_finding();
  if (key == "GPU assertion failure message") {
    finding.set_dialect("pytorch-dsa");
    finding.set_condition(ToField(value));
  } else if (key == "File containing assertion") {
    SetFileAndLine(value, finding);
  } else if (key == "Device function containing assertion") {
    finding.set_function(ToField(value));
  } else if (key == "Thread ID that failed assertion") {
    finding.set_thread(ToField(numbers));
  } else if (key == "Block ID that failed assertion" && finding.has_file()) {
    reading.asserts.Add(piece.origin, {finding, ParseCoordinates(numbers, finding.thread())});
  } else if (key == "File containing kernel launch") {
    SetFileAndLine(value, *finding.mutable_launch());
  } else if (key == "Function containing kernel launch") {
    finding.mutable_launch()->set_function(ToField(value));
  } else if (key == "Name of kernel launched that led to failure") {
    finding.mutable_launch()->set_kernel(ToField(value));
  } else if (key == "Stream kernel was launched on") {
    finding.mutable_launch()->set_stream(ToField(value));
    reading.asserts.AddLaunch(piece.origin, finding);
    reading.blocks.Close(kKind, piece.origin);
  } else {
    return false;
  }
  return true;
}

}  // namespace firstfault
