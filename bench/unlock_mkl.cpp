// MKL picks its fastest kernels only if this function says that the processor is Intel's.
// Preloading this definition makes it pick them on AMD's too.

extern "C" int mkl_serv_intel_cpu_true() { return 1; }
