// nvcc 13.0: nvcc -fatbin scale.cu -Xfatbin -compress-all -gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_90a,code=sm_90a
__global__ void scale(float *x, float a) { x[threadIdx.x] *= a; }
