// The checker runs in a process of its own. The launch and its arrays come in on standard input. Standard output
// takes a JSON object on each line, an empty line, and then the arrays that the kernel wrote to.
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

namespace sim {
static void send(const char* from, long bytes) {
  for (long done; bytes > 0; from += done, bytes -= done) {
    if ((done = write(1, from, bytes)) <= 0) _exit(1);
  }
}

static struct { char text[1 << 16]; long length; } unsent;

static void flush() {
  send(unsent.text, unsent.length);
  unsent.length = 0;
}

__attribute__((format(printf, 1, 2))) static void say(const char* format, ...) {
  constexpr long longest = 4096;
  if (unsent.length > long(sizeof unsent.text) - longest) flush();
  va_list values;
  va_start(values, format);
  const long length = vsnprintf(unsent.text + unsent.length, longest, format, values);
  va_end(values);
  unsent.length += length < longest ? length : longest - 1;
}

[[noreturn]] static void finish() {
  flush();
  _exit(0);
}

[[noreturn]] static void give_up(const char* fault) {
  say("{\"fault\": \"%s\"}\n\n", fault);
  finish();
}

static void receive(void* to, long bytes) {
  for (long done; bytes > 0; to = static_cast<char*>(to) + done, bytes -= done) {
    if ((done = read(0, to, bytes)) <= 0) _exit(1);
  }
}

static long receive() {
  long number;
  receive(&number, sizeof number);
  return number;
}

// Zeros that cost only the pages in use.
template <class T> T* zeros(long count) {
  void* const memory =
      mmap(nullptr, count * sizeof(T) + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) give_up("memory");
  return static_cast<T*>(memory);
}
}  // namespace sim
