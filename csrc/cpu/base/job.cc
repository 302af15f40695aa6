#include "csrc/cpu/base/job.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "csrc/core/subnormals.h"

namespace jaxext::cpu {
namespace {

// Waking a thread takes about half as long. Spinning for longer would use up a CPU quota.
constexpr std::chrono::microseconds kLongestSpin{100};

// Tasks are numbered through all stages and claimed in that order. Making the rest is the last.
class RunningJob {
 public:
  RunningJob(Job job, const std::function<void(Status)>& done)
      : job_(std::move(job)), done_(done), goes_on_(job_.then) {
    for (const Stage& stage : job_.stages) total_ += stage.tasks;
    if (!goes_on_ && total_ > 0) return;
    ++total_;
    job_.stages.push_back({1, [this](int64_t) {
                             if (goes_on_) rest_ = std::make_unique<RunningJob>(job_.then(), done_);
                           }});
  }

  void Work() {
    for (int64_t task; (task = claimed_++) < total_;) {
      int64_t first = 0;
      const Stage* stage = job_.stages.data();
      for (; task >= first + stage->tasks; ++stage) first += stage->tasks;
      const int64_t end = first + stage->tasks;
      WaitForTasks(first);
      try {
        const KeepSubnormals mode;
        if (!failed_) stage->work(task - first);
      } catch (const std::bad_alloc&) {
        failed_ = true;
      }
      if (++ended_ == end) EndStage(end == total_);
    }
    if (!goes_on_) return;
    WaitForTasks(total_);
    if (rest_) rest_->Work();
  }

 private:
  void WaitForTasks(int64_t count) {
    if (ended_ >= count) return;
    const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
    while (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
      if (ended_ >= count) return;
    }
    std::unique_lock lock(mutex_);
    stage_ended_.wait(lock, [&] { return ended_ >= count; });
  }

  void EndStage(bool is_last) {
    mutex_.lock(), mutex_.unlock();  // A thread that has just looked is now asleep.
    stage_ended_.notify_all();
    if (!is_last) return;
    if (!rest_) done_(failed_ ? kNoMemory : Status{});
    job_ = {};  // Frees scratch memory now: a worker that starts late keeps `this` alive.
  }

  Job job_;
  const std::function<void(Status)> done_;
  const bool goes_on_;
  std::unique_ptr<RunningJob> rest_;
  int64_t total_ = 0;
  std::atomic<int64_t> claimed_{0}, ended_{0};
  std::atomic<bool> failed_{false};
  std::mutex mutex_;
  std::condition_variable stage_ended_;
};

}  // namespace

Job operator+(Job first, Job second) {
  if (first.then) {
    first.then = [make = std::move(first.then), second] { return make() + second; };
    return first;
  }
  for (Stage& stage : second.stages) first.stages.push_back(std::move(stage));
  return {std::move(first.stages), std::move(second.then)};
}

void RunHere(const Job& job) {
  for (const Stage& stage : job.stages) {
    for (int64_t task = 0; task < stage.tasks; ++task) stage.work(task);
  }
  if (job.then) RunHere(job.then());
}

void Start(Job job, const Pool& pool, const std::function<void(Status)>& done) {
  int64_t widest = job.then ? pool.threads : 0;
  for (const Stage& stage : job.stages) widest = Max(widest, stage.tasks);
  const auto running = std::make_shared<RunningJob>(std::move(job), done);
  try {
    for (int64_t i = 1; i < Min(pool.threads, widest); ++i)
      pool.schedule([running] { running->Work(); });
  } catch (const std::exception&) {
    // The threads that did start, this one among them, do all the work.
  }
  running->Work();
}

}  // namespace jaxext::cpu
