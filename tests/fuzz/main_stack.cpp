// SystemC 2.3.4 tells ASan of each switch between stacks, but gives the main stack as empty. ASan then cannot clean it
// after an exception, and reports errors that are none. Every sanitized program has this, which fills that stack in.

#include <dlfcn.h>
#include <pthread.h>

#include <cstddef>

namespace {

struct ThreadStack {
  void* bottom = nullptr;
  size_t size = 0;

  ThreadStack() {
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
  }
};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t size) {
  static const auto original =
      reinterpret_cast<void (*)(void**, const void*, size_t)>(dlsym(RTLD_NEXT, "__sanitizer_start_switch_fiber"));
  thread_local const ThreadStack own;
  bottom != nullptr ? original(fake_stack, bottom, size) : original(fake_stack, own.bottom, own.size);
}
