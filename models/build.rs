//! Compiles the CUDA kernels, when that feature is on.

fn main() {
    println!("cargo::rerun-if-changed=src/backend/cuda");
    // The driver compiles PTX for whatever GPU it finds, so the oldest that the kernels need serves all.
    #[cfg(feature = "cuda")]
    cudaforge::KernelBuilder::new()
        .source_dir("src/backend/cuda")
        .watch(["src/backend/cuda/common.cuh"])
        .compute_cap(80)
        .args(["-std=c++17", "-O3"])
        .build_ptx()
        .expect("nvcc compiles the kernels");
}
