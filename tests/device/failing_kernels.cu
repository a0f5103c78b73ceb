// usage: failing_kernels SCENARIO
//
// Fails in one way, then prints the CUDA error and how long after the launch the host saw it. A
// device assert ruins its process, so each scenario needs one of its own. Built once for each
// transport. Exits with 77 if there is no GPU.

#undef NDEBUG
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <unistd.h>

#include <cassert>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "firstfault/assert.cuh"
#include "scenarios.cuh"

using Clock = std::chrono::steady_clock;

static Clock::time_point launched;

static void Require(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "setting up: %s\n", cudaGetErrorName(error));
  std::exit(1);
}

static void Require(firstfault::Status status) {
  if (status.ok()) return;
  std::fprintf(stderr, "setting up: %s\n", status.error);
  std::exit(1);
}

static cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  Require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// Readable on the host even after the context has failed.
template <class T>
static T* NewHostVariable() {
  T* variable = nullptr;
  Require(cudaHostAlloc(&variable, sizeof(T), cudaHostAllocMapped));
  *variable = T{};
  return variable;
}

// The passing launch loads the kernel, which is no part of the time that a failure takes.
template <class LaunchFrom>
static void PassThenFail(LaunchFrom launch) {
  Require(firstfault::Init(kRank));
  launch(kPassing);
  Require(cudaDeviceSynchronize());
  launched = Clock::now();
  launch(kFailing);
}

__global__ void Lookup(int64_t first, int64_t rows, int* arrivals) {
  Meet(arrivals);
  const int64_t row = RowOfThisThread(first);
  FIRSTFAULT_ASSERT(row < rows, "row {} is past {}", row, rows);
}

static void Million() {
  PassThenFail([](int64_t first) { Lookup<<<kBlocks, kThreads>>>(first, kRows, nullptr); });
}

__global__ void WithAssert(int64_t first, int64_t rows) { assert(RowOfThisThread(first) < rows); }

static void MillionWithAssert() {
  PassThenFail([](int64_t first) { WithAssert<<<kBlocks, kThreads>>>(first, kRows); });
}

// What PyTorch's CUDA_KERNEL_ASSERT_PRINTF does.
__global__ void WithPrintf(int64_t first, int64_t rows) {
  const int64_t row = RowOfThisThread(first);
  if (row < rows) return;
  printf("block: [%d,%d,%d], thread: [%d,%d,%d]: row %ld is past %ld\n", blockIdx.x, blockIdx.y,
         blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z, row, rows);
  assert(row < rows);
}

static void MillionWithPrintf() {
  PassThenFail([](int64_t first) { WithPrintf<<<kBlocks, kThreads>>>(first, kRows); });
}

__global__ void BeforeBarrier(int64_t first, int64_t rows, bool* ran_on) {
  const int64_t row = RowOfThisThread(first);
  if (threadIdx.x >= kThreads / 2) FIRSTFAULT_ASSERT_LT(row, rows);
  __syncthreads();
  if (row >= rows) *ran_on = true;
}

static void Barrier() {
  bool* ran_on = NewHostVariable<bool>();
  PassThenFail(
      [&](int64_t first) { BeforeBarrier<<<2 * kBlocks, kThreads>>>(first, kRows, ran_on); });
  cudaDeviceSynchronize();
  if (*ran_on) std::fprintf(stderr, "ran past the barrier\n");
}

// Odd lanes fail, in different turns of an unrolled loop. Even lanes go on to wait for them.
__global__ void InDivergentWarps(int64_t first, int64_t rows, int turns, int* sum) {
  const int64_t row = RowOfThisThread(first);
  int total = 0;
#pragma unroll 4
  for (int turn = 0; turn < turns; ++turn) {
    FIRSTFAULT_ASSERT(threadIdx.x % 8 != 2 * turn + 1 || row < rows, "{} of {}", row, rows);
    total += sum[0];
  }
  total += __shfl_xor_sync(~0U, total, 1);
  __syncthreads();
  if (total != 0) *sum = total;
}

static int* NewDeviceCounter() {
  int* counter = nullptr;
  Require(cudaMalloc(&counter, sizeof(int)));
  Require(cudaMemset(counter, 0, sizeof(int)));
  Require(cudaDeviceSynchronize());
  return counter;
}

static void Divergent() {
  int* sum = NewDeviceCounter();
  PassThenFail(
      [&](int64_t first) { InDivergentWarps<<<2 * kBlocks, kThreads>>>(first, kRows, 4, sum); });
}

__global__ void AtTwoSites(int64_t first, int64_t rows) {
  const int64_t row = RowOfThisThread(first);
  if (threadIdx.x % 2 == 0) {
    FIRSTFAULT_ASSERT(row < rows, "even row {} is past {}", row, rows);
  } else {
    FIRSTFAULT_ASSERT(row < rows, "odd row {} is past {}", row, rows);
  }
}

static void TwoSites() {
  PassThenFail([](int64_t first) { AtTwoSites<<<kBlocks, kThreads>>>(first, kRows); });
}

static void TwoStreams() {
  const cudaStream_t streams[] = {NewStream(), NewStream()};
  PassThenFail([&](int64_t first) {
    Lookup<<<kBlocks, kThreads, 0, streams[0]>>>(first, kRows, nullptr);
    LaunchInLibrary(kBlocks, first, nullptr, streams[1]);
  });
}

static void TwoUnitsAtOnce() {
  const cudaStream_t streams[] = {NewStream(), NewStream()};
  int* arrivals = NewDeviceCounter();
  PassThenFail([&](int64_t first) {
    int* meeting = first == kFailing ? arrivals : nullptr;
    Lookup<<<1, kThreads, 0, streams[0]>>>(first, kRows, meeting);
    LaunchInLibrary(1, first, meeting, streams[1]);
  });
}

static void SharedLibrary() {
  PassThenFail([](int64_t first) { LaunchInLibrary(kBlocks, first, nullptr, nullptr); });
}

__global__ void Traced(FIRSTFAULT_LAUNCH_PARAM, const int64_t* first, int64_t rows) {
  const int64_t row = RowOfThisThread(*first);
  FIRSTFAULT_ASSERT_LT(row, rows);
}

// The library's first call is made inside the capture, and the rank is set only after it.
static void Graph() {
  const cudaStream_t stream = NewStream();
  int64_t* first_on_device = nullptr;
  Require(cudaMalloc(&first_on_device, sizeof(int64_t)));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  Require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  FIRSTFAULT_LAUNCH(Traced, kBlocks, kThreads, 0, stream, first_on_device, kRows);
  Require(cudaStreamEndCapture(stream, &graph));
  Require(cudaGraphInstantiate(&replay, graph));
  PassThenFail([&](int64_t first) {
    Require(cudaMemcpyAsync(first_on_device, &first, sizeof(first), cudaMemcpyDefault, stream));
    Require(cudaGraphLaunch(replay, stream));
  });
}

// One kernel is queued three times from two places, and only the middle launch fails.
static void LaunchSites() {
  const cudaStream_t stream = NewStream();
  int64_t* passing = NewHostVariable<int64_t>();
  int64_t* failing = NewHostVariable<int64_t>();
  *passing = kPassing;
  *failing = kFailing;
  const auto launch_passing = [&] { FIRSTFAULT_LAUNCH(Traced, 1, 32, 0, stream, passing, kRows); };
  std::fprintf(stderr, "expect line %d stream %p\n", __LINE__ + 2, static_cast<void*>(stream));
  launch_passing();
  FIRSTFAULT_LAUNCH(Traced, 1, 32, 0, stream, failing, kRows);
  launch_passing();
}

static void AfterReset() {
  Require(firstfault::Init());
  int64_t* passing = NewHostVariable<int64_t>();
  *passing = kPassing;
  FIRSTFAULT_LAUNCH(Traced, 1, 32, 0, nullptr, passing, kRows);
  Require(cudaDeviceReset());
  Require(firstfault::Init(kRank));
  int64_t* failing = NewHostVariable<int64_t>();
  *failing = kFailing;
  FIRSTFAULT_LAUNCH(Traced, 1, 32, 0, nullptr, failing, kRows);
}

static void WithoutInit() { Lookup<<<kBlocks, kThreads>>>(kFailing, kRows, nullptr); }

enum class Color : uint8_t { kRed = 200 };

__host__ __device__ void RequireEven(int number, __half fp16, __nv_bfloat16 bf16) {
  FIRSTFAULT_ASSERT(number % 2 == int{0}, "100%s {{`{}`}} {} {} {} {} {} {} {}", number, true,
                    Color::kRed, 0.1F, -2.5e300, fp16, bf16, reinterpret_cast<void*>(0xbeef0));
}

__global__ void InLastThread(__half fp16, __nv_bfloat16 bf16) {
  const bool last = blockIdx.x == 2 && blockIdx.y == 3 && blockIdx.z == 4 && threadIdx.x == 5 &&
                    threadIdx.y == 6 && threadIdx.z == 7;
  RequireEven(last ? -7 : 0, fp16, bf16);
}

static void EveryType() {
  Require(firstfault::Init());
  InLastThread<<<dim3(3, 4, 5), dim3(6, 7, 8)>>>(__float2half(1.5F), __float2bfloat16(-3.25F));
}

#define TEN_TIMES(text) text text text text text text text text text text

__global__ void WithLongText(double x) {
  FIRSTFAULT_ASSERT(x > 0, "{} {} {} {} {} {} {} {} " TEN_TIMES(TEN_TIMES("0123456789")), x, x, x,
                    x, x, x, x, x);
}

static void LongText() {
  Require(firstfault::Init());
  WithLongText<<<1, 1>>>(-1.2345678901234567e-300);
}

__global__ void Clamp(int64_t index, int64_t offset, int64_t rows, int64_t* sum) {
  if (!FIRSTFAULT_CHECK_IN("indices", index < rows, "index {} is past {}", index, rows)) index = 1;
  if (!FIRSTFAULT_CHECK_IN("offsets", offset >= 0, "offset {} is negative", offset)) offset = 2;
  if (sum != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *sum = index + offset;
}

// A bad index and then a bad offset, under whatever FIRSTFAULT_CHECKS says.
static void Groups() {
  Require(firstfault::Init(kRank));
  int64_t* sum = NewHostVariable<int64_t>();
  Clamp<<<kBlocks, kThreads>>>(kRows, 10, kRows, sum);
  if (cudaDeviceSynchronize() == cudaSuccess) std::fprintf(stderr, "sum %ld\n", *sum);
  Clamp<<<kBlocks, kThreads>>>(10, -4, kRows, sum);
  if (cudaDeviceSynchronize() == cudaSuccess) std::fprintf(stderr, "sum %ld\n", *sum);
}

static void WarnThenFatal() {
  Require(firstfault::Init(kRank));
  Clamp<<<kBlocks, kThreads>>>(kRows, 0, kRows, nullptr);
  Require(cudaDeviceSynchronize());
  Require(firstfault::SetCheckModes("indices=fatal"));
  Clamp<<<kBlocks, kThreads>>>(kRows + 1, 0, kRows, nullptr);
}

static void MillionLaunches() {
  Require(firstfault::Init(kRank));
  launched = Clock::now();
  for (int i = 0; i < 1'000'000; ++i) Clamp<<<1, 32>>>(kRows + i, 0, kRows, nullptr);
}

static void Wgmma() {
  Require(firstfault::Init());
  const cudaError_t error = LaunchWgmma();
  if (error == cudaErrorNoKernelImageForDevice) std::exit(77);
  Require(error);
}

// The program holds stdout's lock, never synchronises, and is killed.
static void StuckHost() {
  Require(firstfault::Init(kRank));
  Lookup<<<kBlocks, kThreads>>>(kFailing, kRows, nullptr);
  flockfile(stdout);
  alarm(1);
  pause();
}

int main(int argc, char** argv) {
  constexpr struct {
    const char* name;
    void (*run)();
  } kScenarios[] = {{"nothing", [] {}},
                    {"million", Million},
                    {"million-with-assert", MillionWithAssert},
                    {"million-with-printf", MillionWithPrintf},
                    {"barrier", Barrier},
                    {"divergent", Divergent},
                    {"two-sites", TwoSites},
                    {"two-streams", TwoStreams},
                    {"two-units-at-once", TwoUnitsAtOnce},
                    {"shared-library", SharedLibrary},
                    {"graph", Graph},
                    {"launch-sites", LaunchSites},
                    {"after-reset", AfterReset},
                    {"without-init", WithoutInit},
                    {"every-type", EveryType},
                    {"long-text", LongText},
                    {"groups", Groups},
                    {"warn-then-fatal", WarnThenFatal},
                    {"million-launches", MillionLaunches},
                    {"wgmma", Wgmma},
                    {"stuck-host", StuckHost}};
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) return 77;
  for (const auto& scenario : kScenarios) {
    if (argc != 2 || std::strcmp(argv[1], scenario.name) != 0) continue;
    launched = Clock::now();
    scenario.run();
    const cudaError_t error = cudaDeviceSynchronize();
    const std::chrono::duration<double, std::milli> elapsed = Clock::now() - launched;
    std::fprintf(stderr, "result %s after %.3f ms\n", cudaGetErrorName(error), elapsed.count());
    return 0;
  }
  std::fprintf(stderr, "usage: failing_kernels SCENARIO\n");
  return 2;
}
