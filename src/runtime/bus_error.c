/* Rust cannot call sigsetjmp, so bus_error.rs runs its copies through these two functions. */

#include <setjmp.h>

/* Runs work(context) with *target set to a jump buffer. Returns 0 if the work was abandoned. */
int stoker_run_abandonable(void (*work)(void *), void *context, void **target) {
  sigjmp_buf buffer;
  if (sigsetjmp(buffer, 0)) return 0;
  *target = &buffer;
  work(context);
  return 1;
}

void stoker_abandon(void *target) { siglongjmp(*(sigjmp_buf *)target, 1); }
