#include "csrc/cpu/job.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "csrc/core/subnormals.h"

namespace jaxext::cpu {
namespace {

// Tasks are numbered through all stages and claimed in that order.
class RunningJob {
 public:
  RunningJob(Job job, const std::function<void(Status)>& done) : job_(std::move(job)), done_(done) {
    for (const Stage& stage : job_) total_ += stage.tasks;
  }

  int64_t WidestStage() const {
    int64_t widest = 0;
    for (const Stage& stage : job_) widest = std::max(widest, stage.tasks);
    return widest;
  }

  void Work() {
    for (int64_t task; (task = claimed_++) < total_;) {
      int64_t first = 0;
      const Stage* stage = job_.data();
      for (; task >= first + stage->tasks; ++stage) first += stage->tasks;
      while (ended_.load(std::memory_order_acquire) < first) std::this_thread::yield();
      try {
        KeepSubnormals mode;
        if (!failed_) stage->work(task - first);
      } catch (const std::bad_alloc&) {
        failed_ = true;
      }
      if (++ended_ == total_) {
        job_.clear();  // Frees scratch memory now: a worker that starts late keeps `this` alive.
        done_(failed_ ? kNoMemory : Status{});
      }
    }
  }

 private:
  Job job_;
  std::function<void(Status)> done_;
  int64_t total_ = 0;
  std::atomic<int64_t> claimed_{0}, ended_{0};
  std::atomic<bool> failed_{false};
};

}  // namespace

Job Keeping(std::shared_ptr<void> state, Job job) {
  for (Stage& stage : job) {
    stage.work = [state, work = std::move(stage.work)](int64_t task) { work(task); };
  }
  return job;
}

Job ZerosJob(void* result, int64_t bytes) {
  return {{1, [=](int64_t) { std::memset(result, 0, bytes); }}};
}

void Start(Job job, const Pool& pool, const std::function<void(Status)>& done) {
  std::shared_ptr<RunningJob> running;
  try {
    running = std::make_shared<RunningJob>(std::move(job), done);
  } catch (const std::bad_alloc&) {
    return done(kNoMemory);
  }
  const int64_t workers = std::min(ThreadsOf(pool), running->WidestStage());
  if (workers == 0) return done({});
  try {
    for (int64_t i = 1; i < workers; ++i) pool.schedule([running] { running->Work(); });
  } catch (const std::exception&) {
    // The threads that did start, this one among them, do all the work.
  }
  running->Work();
}

}  // namespace jaxext::cpu
