/* <stdio.h> for kernels in C: printf alone. */
#include <kermes/device/print.h>
