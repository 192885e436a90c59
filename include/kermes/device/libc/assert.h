/* <assert.h> for kernels. Like the standard one, it follows NDEBUG at each inclusion. */
#include <kermes/device/print.h>

#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#elif defined(__cplusplus)
#define assert(...) ::krm::assert_that((bool)(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#else
#define assert(...) krm_assert((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#endif
