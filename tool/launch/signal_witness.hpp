// Tells a signal that reached the program too from one that only `run` got.
//
// A launcher signals a process group, or each process of a task, and a user may signal just the process that
// they started. What the kernel says of a signal is the same in all three cases. So a second child, which
// nobody has a reason to signal by itself, stands beside the program and reports every signal that it gets.
// If it got this one from the same sender at the same moment, so did the program.
#pragma once

#include <sys/signalfd.h>

#include <chrono>

#include "base/files.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

class SignalWitness {
 public:
  // How far apart the two copies of one signal may be.
  static constexpr std::chrono::milliseconds kMatchWindow{100};

  // Every signal must be blocked. `command` is that of the program.
  SignalWitness(int program, const Strings& command);
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  // Readable when there is something for take_reports(); -1 if the witness is gone.
  int descriptor() const { return socket_.get(); }
  void take_reports();
  // Drops the reports that were older than kMatchWindow at `idle_at`, a time when we had no signal pending.
  void forget_older(std::chrono::steady_clock::time_point idle_at);
  bool has_reports() const { return !reports_.empty(); }

  // Whether the program got this signal too. It may wait a moment to see.
  bool has_seen(const signalfd_siginfo& signal);

  // If the program has left our process group, moves the witness out of it too. Returns whether it did so.
  bool follow_program() const;

 private:
  // What the witness sends for each signal that it gets.
  struct SeenSignal {
    uint32_t signal = 0;  // 0 answers a ping, and means that every earlier signal has been reported
    uint32_t sender = 0;
  };
  struct ReceivedReport {
    SeenSignal seen;
    std::chrono::steady_clock::time_point time;
  };

  [[noreturn]] static void watch(int socket);
  bool wait_for_report(const SeenSignal& wanted, std::chrono::milliseconds timeout);

  int program_;
  int pid_ = -1;
  base::Descriptor socket_;
  std::vector<ReceivedReport> reports_;
};

}  // namespace torchguard::tool
