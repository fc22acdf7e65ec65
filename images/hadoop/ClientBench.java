import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.EnumSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Hadoop's own client, for the benchmark: it takes the arguments of deploy/bench/programs/connector.py. */
public class ClientBench {
    public static void main(String[] arguments) throws Exception {
        Path path = new Path(arguments[1]);
        long size = Long.parseLong(arguments[2]);
        byte[] buffer = new byte[Integer.parseInt(arguments[3])];
        FileSystem fs = path.getFileSystem(new Configuration());
        int tries = Integer.parseInt(arguments[4]);
        short replication = Short.parseShort(arguments.length > 5 ? arguments[5].replace("hdfs_replication=", "") : "1");
        // The first try compiles the client's loops, and does not count.
        double[] times = new double[1 + tries];
        for (int i = 0; i < times.length; i++) times[i] = seconds(fs, path, size, buffer, arguments[0], replication);
        DoubleSummaryStatistics counted = Arrays.stream(times).skip(1).summaryStatistics();
        System.out.println("{\"seconds\": " + counted.getMin() + ", \"mean seconds\": " + counted.getAverage() + "}");
    }

    static double seconds(FileSystem fs, Path path, long size, byte[] buffer, String way, short replication)
            throws Exception {
        boolean writing = way.contains("write");
        EnumSet<CreateFlag> flags = EnumSet.of(CreateFlag.CREATE);
        if (way.endsWith("+sync")) flags.add(CreateFlag.SYNC_BLOCK);
        LongBuffer counters = ByteBuffer.wrap(buffer).order(ByteOrder.LITTLE_ENDIAN).asLongBuffer();
        if (writing) {
            fs.delete(path, false);
        } else {
            fs.getFileStatus(path);
        }

        long began = System.nanoTime();
        if (writing) {
            long block = fs.getDefaultBlockSize(path);
            try (FSDataOutputStream file = fs.create(path, null, flags, 128 << 10, replication, block, null)) {
                for (long offset = 0; offset < size; offset += buffer.length) {
                    file.write(buffer, 0, (int) Math.min(buffer.length, size - offset));
                }
            }
        } else {
            try (FSDataInputStream file = fs.open(path)) {
                for (long offset = 0; offset < size; offset += buffer.length) {
                    file.readFully(buffer, 0, (int) Math.min(buffer.length, size - offset));
                    if (counters.get(0) != offset / 8) throw new IllegalStateException("wrong bytes at " + offset);
                }
            }
        }
        double seconds = (System.nanoTime() - began) / 1e9;
        if (fs.getFileStatus(path).getLen() != size) throw new IllegalStateException("some bytes are missing");
        return seconds;
    }
}
