#include "report/words/meanings.h"

#include <re2/re2.h>

#include <deque>

namespace firstfault {
namespace {

constexpr char kBadProbabilities[] =
    "multinomial sampling got probabilities that are NaN, infinite, negative or all zero";
constexpr char kCheckLogits[] =
    "look for NaN logits (float16 overflow, a diverged model), a temperature near 0 or a mask "
    "that hides every token";
constexpr char kCheckRange[] =
    "compare the index tensor's smallest and largest values with the size of the dimension";
constexpr char kCheckTokens[] =
    "check the tokenizer against the embedding's size, and that no padding id of -1 or -100 "
    "reaches the lookup";
constexpr char kCheckLabels[] =
    "check the labels' range against the output layer's size, and that padding equals ignore_index";
constexpr char kCheckGathered[] =
    "check the index tensor's range; labels of -100 must be masked or clamped before a gather";

// clang-format off
constexpr Meaning kMeanings[] = {
    // The probe's checks, whose conditions name the operator. One kernel may serve several.
    {R"(^embedding: )", "looked up (a )?position", "looked up position 1024: embedding: 0 <= index < rows",
     "a position is past the end of the model's table of positions",
     "cut the sequences to the model's longest, or give the model a larger table of positions"},
    {R"(^embedding(_renorm)?: \S+ <= index < rows$)", "", "model.py: embedding: 0 <= index < rows",
     "an embedding got an id outside its table", kCheckTokens},
    {R"(^embedding_bag: 0 <= index < rows$)", "", "model.py: embedding_bag: 0 <= index < rows",
     "embedding_bag got an id outside its table", "check the ids against num_embeddings"},
    {R"(^nll_loss: 0 <= target < classes$)", "", "model.py: nll_loss: 0 <= target < classes",
     "a loss got a label outside its classes", kCheckLabels},
    {R"(^(gather|one_hot): 0 <= \w+ < \w+$)", "", "model.py: gather: 0 <= index < size",
     "gather or one_hot got an index outside the dimension", kCheckGathered},
    {R"(^\w+: (0|-size|-numel) <= index < (size|numel)$)", "", "model.py: index_put: -size <= index < size",
     "an operator got an index outside its tensor", "find where that index is computed, and whether the tensor is as large as you expect"},
    {R"(^multinomial: (0 <= probability|sum\(probabilities\)) )", "", "model.py: multinomial: sum(probabilities) > 0",
     "multinomial got probabilities that it cannot sample from", kCheckLogits},

    {R"(srcIndex < srcSelectDimSize)", "", "Indexing.cu: srcIndex < srcSelectDimSize",
     "an index is negative or past the end of its table in an embedding or index_select; often a token id >= the embedding's size",
     "check the tokenizer against the embedding's size, the sequence length against the position table, and that no padding id of -1 or -100 reaches the lookup"},
    {R"(ind < ind_dim_size)", "", "IndexKernelUtils.cu: ind >=0 && ind < ind_dim_size",
     "an index is negative or past the end of its table in an embedding, index_select or gather; often a token id >= the embedding's size",
     kCheckTokens},
    {R"(dstIndex < dst\w+DimSize)", "", "Indexing.cu: dstIndex < dstAddDimSize",
     "an index is negative or past the end of the destination in index_add, index_copy or index_reduce", kCheckRange},
    {R"(idx < self_dim_size)", "", "IndexKernel.cu: idx >= 0 && idx < self_dim_size",
     "index_copy or index_fill got an index outside the dimension", kCheckRange},
    {R"(idx >= -numel)", "", "IndexKernel.cu: idx < numel && idx >= -numel",
     "take or put got an index outside the flattened tensor", "compare the index tensor's range with the number of elements"},
    {R"(-sizes\[i\] <= index|index >= -sizes\[i\])", "", "IndexKernel.cu: -sizes[i] <= index && index < sizes[i]",
     "tensor indexing, as in x[indices], got an index outside the dimension", kCheckRange},
    {R"(idx_dim < index_size|indexValue >= 0 && indexValue <)", "", "ScatterGatherKernel.cu: idx_dim >= 0 && idx_dim < index_size",
     "gather or scatter (one_hot too) got an index that is negative or past the dimension", kCheckGathered},
    {R"(totalElements <= srcSize)", "", "IndexKernel.cu: totalElements <= srcSize",
     "masked_scatter's mask selects more elements than its source has",
     "compare mask.sum() with the source's size; in a multimodal model, the image tokens with the image features"},
    {R"(\b(t|cur_target) < (n_classes|input\.size\(1\)))", "", "Loss.cu: t >= 0 && t < n_classes",
     "a label is negative or >= the number of classes in nll_loss or cross-entropy", kCheckLabels},
    {R"(target_k < dim)", "", "MultiMarginLoss.cu: target_k >= 0 && target_k < dim",
     "a label is negative or >= the number of classes in multi_margin_loss", "check the labels' range against the output layer's size"},
    {R"(input_val >= zero|\*?input >= 0\.|^binary_cross_entropy: 0 <= input)", "", "Loss.cu: input_val >= zero && input_val <= one",
     "binary cross-entropy got an input outside [0, 1], or a NaN",
     "look for a NaN or a missing sigmoid upstream; binary_cross_entropy_with_logits takes raw scores"},
    {R"(target_val >= zero|^binary_cross_entropy: 0 <= target)", "", "Loss.cu: target_val >= zero && target_val <= one",
     "binary cross-entropy got a target outside [0, 1], or a NaN", "check that the labels are 0 to 1, and not -1, 255 or class numbers"},
    {R"(probability tensor contains|invalid multinomial distribution)", "", "TensorCompare.cu: probability tensor contains either `inf`, `nan` or element < 0",
     kBadProbabilities, kCheckLogits},
    {"", R"((?i)multinomial|renormRowsL1)", "MultinomialKernel.cu: val >= zero", kBadProbabilities, kCheckLogits},
    {R"(0 <= p\d && p\d <= 1)", "", "DistributionTemplates.h: 0 <= p4 && p4 <= 1",
     "bernoulli got a probability outside [0, 1], or a NaN", "look for a NaN or a missing sigmoid upstream"},
    {R"(invalid Poisson rate)", "", "Distributions.cu: lambda >= 0 && \"invalid Poisson rate\"",
     "poisson got a rate that is negative, or a NaN", "check how the rate is computed"},
    {R"(maxind < output|index < outputImageSize)", "", "MaxUnpooling.cu: maxind >= 0 && maxind < outputImageSize",
     "max_unpool got an index outside its output", "pass the output_size of the pooling that made these indices"},
    {R"(dynamic dimension byte size)", "", "GroupMMCommon.cuh: delta % align == 0 && \"expected input tensor dynamic dimension byte size\"",
     "a group in a grouped GEMM is not a multiple of 16 bytes long", "pad each expert's tokens to that alignment"},
    {"", R"(GroupMM|prepare_grouped_gemm)", "GroupMMCommon.cuh: delta >0",
     "a grouped GEMM got offsets that fall, that pass the end of the tensor, or that leave a group empty",
     "check the offsets, which are the running sum of each expert's tokens"},
    {"", R"(checkForNaN|NanCheck\.cu|c10d/Utils\.cu)", "NanCheck.cu: !isnan(data[i])",
     "NCCL's NaN check (TORCH_NCCL_NAN_CHECK) found a NaN in a tensor that this rank was about to send",
     "look for where this rank's loss or gradients first became NaN"},
    {"", R"(_assert_async|TensorCompare\.cu)", "TensorCompare.cu: input[0] != 0",
     "a condition given to torch._assert_async was false; multinomial and compiled assert statements use it too",
     "if the job was sampling, look for NaN logits; otherwise find the call"},
    {"", R"(EmbeddingBag)", "EmbeddingBag.cu: input[emb] < numRows",
     "embedding_bag got an index outside its table, or offsets that do not rise",
     "check the ids against num_embeddings, and that the offsets start at 0 and never fall"},
    {R"(is not satisfied)", R"(ValidateCompressedIndices)", "ValidateCompressedIndicesCommon.h: `0 <= col_indices < ncols` is not satisfied.",
     "a sparse tensor's compressed indices break the rule in the condition", "check how the indices are built"},
    {R"(result_size == cumsum_ptr)", "", "Repeat.cu: result_size == cumsum_ptr[size - 1]",
     "repeat_interleave was given an output_size that is not the sum of the repeats",
     "compute output_size from the same repeats tensor, or leave it out"},
    {R"(repeat >= 0)", R"(Repeat\.|compute_cuda_kernel)", "Repeat.cu: repeat >= 0",
     "repeat_interleave got a negative count", "check how the repeats tensor is computed"},
    {R"(^index out of bounds: )", "", "c6x.py: index out of bounds: 0 <= tmp4 < 50257",
     "a kernel made by torch.compile (Inductor) got an index outside the range in the condition",
     "the bound is the size of the table being indexed; run once without torch.compile to see the operation"},
    {"", R"(bounds_check_indices|embedding_bounds_check)", "embedding_bounds_check.cu: idx < num_rows",
     "FBGEMM's bounds check found an index past its embedding table, or broken offsets",
     "check the feature's ids against the table's rows (its hash size), and the batch's offsets"},
    {R"(^EmbeddingBoundsCheck)", "", ": EmbeddingBoundsCheck (VBE false): (at least one) Out of bounds access",
     "FBGEMM's bounds check replaced a bad index or offset and went on, so the model trains on the wrong row",
     "check the feature's ids against the table's rows; BoundsCheckMode.FATAL stops the job"},
    {R"(no device code compatible|requires building with sm)", "", "kernel.h: FATAL: kernel requires building with sm version sm80-sm90",
     "the library was not built for this GPU's architecture", "rebuild it for this GPU's compute capability"},
};
// clang-format on

// Compiled at first use, since most rows are never reached.
class Search {
 public:
  explicit Search(const char* pattern) : pattern_{pattern} {}
  bool In(const std::string& text) const {
    return *pattern_.pattern_ == 0 || RE2::PartialMatch(text, *pattern_);
  }

 private:
  LazyRE2 pattern_;
};

struct Row {
  explicit Row(const Meaning& row) : condition(row.condition), place(row.place), text(row) {}
  Search condition;
  Search place;
  const Meaning& text;
};

const std::deque<Row>& Rows() {
  // Never destroyed, since a LazyRE2 does not free what it compiled.
  static const auto& rows = *new std::deque<Row>(std::begin(kMeanings), std::end(kMeanings));
  return rows;
}

const Meaning* MeaningOf(const std::string& subject, const std::string& place) {
  for (const Row& row : Rows()) {
    if (row.condition.In(subject) && row.place.In(place)) return &row.text;
  }
  return nullptr;
}

}  // namespace

std::span<const Meaning> Meanings() { return kMeanings; }

void Explain(v1::Finding& finding) {
  std::pair asked(finding.has_condition() ? finding.condition() : finding.message(),
                  finding.file() + " " + finding.function() + " " + finding.probe().says());
  // The search is slow, and thousands of ranks or attempts in a row have the same assert.
  thread_local std::pair<std::string, std::string> last_asked;
  thread_local const Meaning* meaning = nullptr;
  if (asked != last_asked) meaning = MeaningOf(asked.first, asked.second);
  last_asked = std::move(asked);
  if (meaning == nullptr) return;
  // The probe's own sentence says more.
  if (!finding.has_probe()) finding.set_meaning(meaning->means);
  finding.set_advice(meaning->advice);
}

}  // namespace firstfault
