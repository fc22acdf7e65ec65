# One image serves the NameNode, the nodes and the launcher. It keeps to the classic builder's syntax.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS system
# Java's packages fail to install without the folder of manual pages, which slim images lack.
# The keys that openssh-server and munge make must not stay in the image.
RUN mkdir -p /usr/share/man/man1 \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates iproute2 less openjdk-17-jre-headless openssh-client openssh-server procps python3 python3-venv \
      g++ gfortran hdf5-tools libhdf5-mpich-dev libpython3.11 make netcdf-bin \
      krb5-admin-server krb5-kdc krb5-user slurm-client slurmctld slurmd \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* /etc/munge/munge.key /etc/krb5kdc/kdc.conf
ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 \
    MPIR_CVAR_CH4_NETMOD=ofi \
    FI_PROVIDER=tcp

FROM system AS compilers
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      cmake libkrb5-dev maven ninja-build openjdk-17-jdk-headless python3-dev \
 && rm -rf /var/lib/apt/lists/*

FROM compilers AS hadoop
COPY images/hadoop/pom.xml /src/
RUN mvn --batch-mode --quiet --file /src/pom.xml package
COPY images/hadoop/services-pom.xml /src/
RUN mvn --batch-mode --quiet --file /src/services-pom.xml \
      org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory=/src/target/hadoop/services \
 && mkdir /src/target/hadoop/web/webapps/router
COPY images/hadoop/*.java /src/
RUN javac -cp '/src/target/hadoop/lib/*' -d /src/target/hadoop/web /src/*.java

# Debian builds PnetCDF only for Open MPI.
FROM compilers AS pnetcdf
WORKDIR /src
RUN find /etc/apt -name sources.list -o -name '*.sources' | xargs sed -i 's/^deb \(.*\)/&\ndeb-src \1/; s/^Types: deb$/& deb-src/' \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends autoconf automake libtool m4 xz-utils \
 && apt-get source --download-only pnetcdf \
 && tar xf pnetcdf_*.orig.tar.* --strip-components=1 \
 && autoreconf --force --install \
 && ./configure --quiet --prefix=/pnetcdf --disable-cxx --disable-fortran --disable-shared CFLAGS=-O0 \
 && make --silent -C src install

FROM compilers AS libraries
WORKDIR /src
COPY pyproject.toml requirements.lock ./
ENV PIP_CONSTRAINT=/src/requirements.lock PIP_NO_CACHE_DIR=1 PIP_NO_COMPILE=1
RUN python3 -m venv /opt/venv \
 && pip install --quiet --upgrade pip \
 && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >runtime.txt \
 && pip install --quiet --requirement runtime.txt gssapi mpich --group build --group lakes \
 && pip install --quiet --group readers --target /opt/readers

# The package's Python is mounted from the checkout, so that an edit needs no rebuild.
FROM libraries AS kernels
COPY CMakeLists.txt ./
COPY app/mpiloc/kernels/src app/mpiloc/kernels/src
COPY app/mpiloc/file/pmpi/src app/mpiloc/file/pmpi/src
RUN touch README.md \
 && pip install --quiet --no-build-isolation --no-deps --root /out . \
 && rm -rf /out/opt/venv/lib/python3.11/site-packages/mpiloc \
 && echo /opt/mpiloc/app >/out/opt/venv/lib/python3.11/site-packages/mpiloc-checkout.pth

# For tests/ranks, which run on the nodes.
FROM libraries AS pytest
RUN pip install --quiet --target /opt/pytest pytest

# `make test` on a host with no C++ compiler.
FROM libraries AS test
RUN pip install --quiet --group test
COPY --from=kernels /out/opt/venv /opt/venv
WORKDIR /opt/mpiloc

FROM system AS testbed
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      fuse3 moosefs-chunkserver moosefs-client moosefs-master \
 && rm -rf /var/lib/apt/lists/*
COPY --from=hadoop /src/target/hadoop /opt/hadoop
COPY --from=libraries /opt/venv /opt/venv
# They lie apart, since pyarrow would import pandas in every job.
COPY --from=libraries /opt/readers /opt/readers
COPY --from=pnetcdf /pnetcdf/include/pnetcdf.h /usr/local/include/
COPY --from=pnetcdf /pnetcdf/lib/libpnetcdf.a /usr/local/lib/
# The mounted checkout is read-only, so byte code lives in a tree of its own.
# Docker forbids the ranks of one node to read each other's memory, which MPICH calls CMA.
# Debian's MPICH is there for Fortran and HDF5, but hangs in containers. Its programs get the wheel's, of the same ABI.
ENV HADOOP_CONF_DIR=/etc/hadoop \
    LD_LIBRARY_PATH=/opt/venv/lib \
    MPIR_CVAR_CH4_CMA_ENABLE=0 \
    PATH=$PATH:/shared/.packages/bin \
    PYTHONPYCACHEPREFIX=/var/cache/python \
    SESSION_VARIABLES="PATH LD_LIBRARY_PATH LANG MPIR_CVAR_CH4_NETMOD MPIR_CVAR_CH4_CMA_ENABLE FI_PROVIDER HADOOP_CONF_DIR PYTHONPYCACHEPREFIX HYDRA_HOST_FILE MPILOC_LUSTRE_ROOT"
RUN python -m compileall -qq -j0 -x '/(tests?|pip)/' /usr/lib/python3.11 /opt/venv/lib \
 && ln -s libmpi.so.12 /opt/venv/lib/libmpich.so.12 \
 && useradd --system --uid 900 --user-group hdfs \
 && useradd --uid 1000 --user-group --groups hdfs --create-home --shell /bin/bash --password '*' mpi \
 && install -d -o hdfs -g hdfs -m 750 /data /edits \
 && install -d -m 700 /keys /kerberos \
 && install -d -m 1777 /shared /scratch \
 && install -d /work /etc/mpiloc /var/cache/python/opt/mpiloc /var/cache/python/shared \
 && echo "import os, site; 'WITHOUT_WORK_PACKAGES' in os.environ or site.addsitedir('/shared/.packages/lib/python3.11/site-packages')" >/opt/venv/lib/python3.11/site-packages/work-packages.pth \
 && printf 'export PATH=%s\ncd /work\n' "$PATH" >/etc/profile.d/mpiloc.sh
COPY --from=kernels /out/opt/venv /opt/venv
COPY --from=pytest /opt/pytest /opt/pytest
COPY images/hadoop/conf /etc/hadoop
COPY images/ssh/sshd.conf /etc/ssh/sshd_config.d/mpiloc.conf
COPY images/ssh/ssh.conf /etc/ssh/ssh_config.d/mpiloc.conf
COPY images/kerberos/krb5.conf /etc/
COPY images/slurm /etc/slurm
COPY images/moosefs /etc/mfs
COPY images/bin /usr/local/bin
RUN chmod -R a+rX /etc/hadoop /usr/local/bin /etc/ssh/ssh_config.d /etc/krb5.conf /etc/slurm /etc/mfs
WORKDIR /work
ENTRYPOINT ["start-role"]

# The tools that the benchmarks race. They come last, since the classic builder builds every stage up to its target.
FROM hadoop AS mapreduce
COPY images/hadoop/peers-pom.xml /src/
RUN mvn --batch-mode --quiet --file /src/peers-pom.xml \
      org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory=/mapreduce

FROM system AS peer-libraries
COPY pyproject.toml requirements.lock /src/
RUN python3 -m venv /tmp/pip && /tmp/pip/bin/pip install --quiet --upgrade pip \
 && /tmp/pip/bin/pip install --quiet --no-cache-dir --constraint /src/requirements.lock --group /src/pyproject.toml:peers --target /peers \
 && /tmp/pip/bin/pip install --quiet --no-cache-dir --constraint /src/requirements.lock --group /src/pyproject.toml:sail --target /opt/sail \
 && /tmp/pip/bin/pip install --quiet --no-cache-dir --constraint /src/requirements.lock --group /src/pyproject.toml:loader --target /opt/loader \
 && apt-get update && apt-get install -y --no-install-recommends jellyfish kmc seqkit tabix \
 && mkdir /peer-libraries \
 && ldd /usr/bin/kmc /usr/bin/kmc_tools /usr/bin/jellyfish /usr/bin/bgzip | awk '$2 == "=>" {print $3}' | sort -u | xargs cp -t /peer-libraries

FROM testbed AS peers
COPY --from=mapreduce /mapreduce /opt/hadoop/mapreduce
COPY --from=peer-libraries /peers /opt/venv/lib/python3.11/site-packages
COPY --from=peer-libraries /peers/bin/tpchgen-cli /usr/bin/seqkit /usr/bin/kmc /usr/bin/kmc_tools /usr/bin/jellyfish /usr/bin/bgzip /usr/bin/
COPY --from=peer-libraries /opt/sail /opt/sail
COPY --from=peer-libraries /opt/loader /opt/loader
COPY --from=peer-libraries /peer-libraries /usr/lib/
COPY images/hadoop/hadoop-example /usr/local/bin/
RUN python -m compileall -qq -j0 /opt/venv/lib/python3.11/site-packages/chdb /opt/venv/lib/python3.11/site-packages/py4j \
      /opt/venv/lib/python3.11/site-packages/pyspark || true
