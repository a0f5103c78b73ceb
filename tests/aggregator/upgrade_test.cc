#include <gmock/gmock.h>

#include "firstfault/v1/retired.pb.h"
#include "upgrade/agent_state.h"
#include "upgrade/observation.h"

namespace firstfault {
namespace {

v1::Observation AsFirstReleaseSavedIt() {
  v1::RetiredObservation retired;
  retired.mutable_other_failure()->set_text("OSError: https://ada:made-up@data.example.org/a");
  retired.add_errors()->set_kind(v1::GPU_FAULT);
  retired.mutable_exit()->set_exit_code(1);
  v1::Observation observation;
  EXPECT_TRUE(observation.ParseFromString(retired.SerializeAsString()));
  EXPECT_TRUE(HasRetiredFields(observation));
  return observation;
}

TEST(UpgradeTest, ConvertsAndMasksEveryObservationInAnAgentsState) {
  v1::Checkpoint state;
  std::vector<v1::Observation*> places = {state.add_outbox()};
  v1::FileState& file = *state.add_logs()->add_files();
  for (v1::SegmentState* segment : {file.mutable_current(), file.add_retired()}) {
    for (v1::DecoderState* decoder :
         {segment->mutable_decoder(), segment->mutable_holes()->mutable_decoder()}) {
      decoder->set_lines(40);
      places.push_back(decoder->mutable_ledger()->add_sealed());
      places.push_back(
          decoder->mutable_ledger()->add_streams()->add_parts()->mutable_observation());
    }
  }
  for (v1::Observation* place : places) *place = AsFirstReleaseSavedIt();

  Upgrade(**Grammar::Create({}), state);

  for (const v1::Observation* place : places) {
    EXPECT_FALSE(HasRetiredFields(*place));
    ASSERT_EQ(place->evidence_size(), 3);
    EXPECT_EQ(place->evidence(0).error(), v1::GPU_FAULT);
    EXPECT_EQ(place->evidence(1).text(), "OSError: https://ada:***@data.example.org/a");
    EXPECT_EQ(place->evidence(2).exit_code(), 1);
  }
  EXPECT_THAT(state.SerializeAsString(), testing::Not(testing::HasSubstr("made-up")));
  EXPECT_EQ(file.current().decoder().ledger().section().death().line(), 40);
}

}  // namespace
}  // namespace firstfault
