"""A recipe that builds the checkout in which it lies. It has not been run by Spack."""

from pathlib import Path

from spack.package import depends_on, license, resource, variant, version, when
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Dekko(CMakePackage):  # type: ignore[misc]
    """Detector kernels on Kokkos, with the same bits on every backend."""

    git = Path(__file__).resolve().parents[5].as_uri()

    license("Apache-2.0")
    version("main", branch="main")

    variant("driver", default=True, description="Build dekko::io, dekko::run and the dekko program")
    variant(
        "gemmi_include",
        default="none",
        when="+driver",
        description="Folder that holds gemmi/mtz.hpp, in place of a download",
    )
    variant("mpi", default=True, when="+driver", description="Share a job among MPI ranks")
    variant("shared", default=False, description="Build shared libraries")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("eigen@3.4:", type="build")
    # Kokkos's variants choose the backend.
    depends_on("kokkos@3.4.01:5 +pic")
    depends_on("kokkos +wrapper +cuda_constexpr", when="^kokkos+cuda")
    depends_on("mpi", when="+mpi")

    with when("+driver"):
        depends_on("cfitsio")
        depends_on("cli11", type="build")
        depends_on("fast-float", type="build")
        depends_on("fmt@9:")
        depends_on("hdf5@1.10.5:")
        depends_on("libdeflate")
        depends_on("libpng")
        depends_on("libtiff")
        depends_on("liblzf")
        depends_on("lz4")
        depends_on("msgpack-c@3", type="build")  # Its last version with the C++ headers.
        depends_on("zstd")
        depends_on("bzip2")
        depends_on("nlohmann-json", type="build")
        depends_on("tomlplusplus")
        depends_on("zlib-api")

    # Spack has no gemmi. This version is only headers.
    resource(
        name="gemmi",
        git="https://github.com/project-gemmi/gemmi.git",
        tag="v0.5.7",
        placement="gemmi",
        when="+driver gemmi_include=none",
    )

    def cmake_args(self) -> list[str]:
        arguments = [
            self.define_from_variant("DEKKO_BUILD_DRIVER", "driver"),
            self.define_from_variant("BUILD_SHARED_LIBS", "shared"),
            self.define("DEKKO_MPI", self.spec.satisfies("+mpi")),
            self.define("DEKKO_BUILD_TESTS", False),
            self.define("DEKKO_BUILD_EXAMPLES", False),
            # Spack's compiler wrappers name the CPU.
            self.define("DEKKO_CPU", ""),
        ]
        if self.spec.satisfies("gemmi_include=none"):
            headers = Path(self.stage.source_path, "gemmi", "include")
            arguments.append(self.define("GEMMI_INCLUDE_DIR", str(headers)))
        elif self.spec.satisfies("+driver"):
            arguments.append(self.define_from_variant("GEMMI_INCLUDE_DIR", "gemmi_include"))
        if self.spec.satisfies("^kokkos+cuda"):
            arguments.append(self.define("CMAKE_CXX_COMPILER", self["kokkos"].kokkos_cxx))
        if self.spec.satisfies("^kokkos+rocm"):
            arguments.append(self.define("CMAKE_CXX_COMPILER", self.spec["hip"].hipcc))
        return arguments
